"""Finds the `temporal` program, and installs it from conda-forge where there is none."""

import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path

from ...engine.errors import StepwellError
from .locks import FileLock

PACKAGE = "temporalio-cli >=1.7,<2"


def temporal_program() -> Path:
    if on_path := shutil.which("temporal"):
        return Path(on_path)
    cache = user_cache_path("stepwell")
    program = cache / "temporal" / "bin" / "temporal"
    if not program.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "install.lock") as lock:
            lock.acquire()
            if not program.exists():
                _install(cache)
    return program


def _install(cache: Path) -> None:
    """Builds the folder under another name, so that an interrupted install never passes for a whole one."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    print(f"Installing Temporal (a 48 MB download, once) into {cache} ...", file=sys.stderr, flush=True)
    work = cache / "installing"
    shutil.rmtree(work, ignore_errors=True)
    # In a thread of its own, since the caller may have a running event loop.
    thread = ThreadPoolExecutor(1)
    try:
        thread.submit(asyncio.run, _fetch(work)).result()
    except Exception as error:
        raise StepwellError(
            f"Could not install Temporal from conda-forge: {error}\n"
            "Check the network, put the `temporal` program on PATH, or set TEMPORAL_ADDRESS to a server."
        ) from None
    finally:
        thread.shutdown(wait=False)
    shutil.rmtree(cache / "temporal", ignore_errors=True)
    (work / "prefix").rename(cache / "temporal")
    shutil.rmtree(work, ignore_errors=True)


async def _fetch(work: Path) -> None:
    import rattler

    progress = sys.stderr.isatty()
    gateway = rattler.Gateway(cache_dir=work / "index", show_progress=progress)
    records = await rattler.solve(
        ["conda-forge"], [PACKAGE], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, work / "prefix", cache_dir=work / "packages", show_progress=progress)
