"""Finds Node and npm, and installs them from conda-forge where they are missing or too old."""

import asyncio
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from ....activities.processes.conda import CondaProgram
from ....activities.processes.launcher import run_captured
from ....engine.errors import StepError, StepwellError

_OLDEST = 20
_NODE = CondaProgram("node", "Node", "nodejs 22.*", 45, f"Check the network, or put Node {_OLDEST} or later on PATH.")


@dataclass(frozen=True)
class Node:
    program: str
    npm: str

    def environment(self) -> dict[str, str]:
        """Naming a private authority in NODE_EXTRA_CA_CERTS is the one way to trust its certificates."""
        environment = {"PATH": f"{Path(self.program).parent}{os.pathsep}{_path()}"}
        if authorities := os.environ.get("NODE_EXTRA_CA_CERTS"):
            environment["NODE_EXTRA_CA_CERTS"] = str(Path(authorities).absolute())
        return environment


_found: dict[str, Node] = {}
"""By the PATH that was searched."""


def _path() -> str:
    return os.environ.get("PATH", os.defpath)


async def find_node() -> Node:
    if (path := _path()) not in _found:
        _found[path] = await _find(path)
    return _found[path]


async def _find(path: str) -> Node:
    program, npm = shutil.which("node", path=path), shutil.which("npm", path=path)
    if program and npm and await _major_version(program) >= _OLDEST:
        return Node(program, npm)
    try:
        installed = await asyncio.to_thread(_NODE.installed)
    except StepwellError as error:
        raise StepError(str(error)) from None
    return Node(str(installed), str(installed.with_name("npm")))


async def _major_version(program: str) -> int:
    done = await run_captured([program, "--version"], env={}, cwd="/")
    return int(found[1]) if (found := re.match(rb"v(\d+)\.", done.stdout)) else 0
