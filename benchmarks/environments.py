"""Makes each peer's environment, once, in the user's cache."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import rattler
from platformdirs import user_cache_path

CACHE = user_cache_path("stepwell") / "benchmarks"
PYTHON_PEERS = {
    "temporal": ["temporalio==1.38.*"],
    "prefect": ["prefect==3.10.*"],
    "dbos": ["dbos==3.9.*"],
    "langgraph": ["langgraph==1.3.*", "langgraph-checkpoint-sqlite"],
}
N8N = "n8n@2.40.7"


def environment(peer: str) -> Path:
    """The folder whose `bin` has the peer's programs."""
    if peer != "n8n":
        return _made(peer, PYTHON_PEERS[peer], _install_python)
    return _made(peer, ["nodejs 24.*", N8N], _install_n8n)


def _made(peer: str, packages: list[str], install: Callable[[Path, list[str]], None]) -> Path:
    folder, wanted = CACHE / peer, " ".join(packages)
    # Written last, so that an interrupted install never passes for a whole one.
    mark = folder / "installed"
    if not (mark.exists() and mark.read_text() == wanted):
        print(f"Installing {wanted} into {folder} ...", file=sys.stderr, flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        install(folder, packages)
        mark.write_text(wanted)
    return folder


def _install_python(folder: Path, packages: list[str]) -> None:
    python = folder / "bin" / "python"
    _run("uv", "venv", "--quiet", "--no-project", "--python", sys.executable, folder)
    _run("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages)


def _install_n8n(folder: Path, packages: list[str]) -> None:
    node, n8n = packages

    async def install_node() -> None:
        records = await rattler.solve(["conda-forge"], [node], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, folder, show_progress=False)

    asyncio.run(install_node())
    env = {**os.environ, "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}", "CPATH": str(folder / "include")}
    npm = folder / "bin" / "npm"
    _run(npm, "install", "--global", "--prefix", folder, "--ignore-scripts", "--loglevel=error", n8n, env=env)
    # Built from the headers that came with this Node, so that nothing but the registries is needed.
    modules = folder / "lib" / "node_modules"
    gyp = modules / "npm" / "node_modules" / "node-gyp" / "bin" / "node-gyp.js"
    sqlite = modules / "n8n" / "node_modules" / "sqlite3"
    _run(folder / "bin" / "node", gyp, "rebuild", "--silent", f"--nodedir={folder}", env=env, cwd=sqlite)


def _run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env=env, cwd=cwd)
