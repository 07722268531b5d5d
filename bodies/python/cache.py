"""Folders that scripts need, in the home: each is built once, kept while in use, and removed when long unused.

Beside each is a file that its users hold a shared lock on. It says whether the folder is whole, and its time is that
of the last use. The file stays, since somebody may be about to lock it.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from ...activities.cancellation import to_the_end
from ...activities.locks import FileLock
from ...control.folders import remove_tree
from ...settings import Settings

UNUSED_DAYS = 14
_FOLDER = "python"


@asynccontextmanager
async def cached_folder(
    settings: Settings, name: str, build: Callable[[Path], Awaitable[object]] | None = None
) -> AsyncIterator[Path]:
    """`build` fills the empty folder. Whoever else wants it meanwhile waits, also in another process."""
    folder = settings.home.absolute() / _FOLDER / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f"{name}.used")) as use:

        def is_whole() -> bool:
            return bool(os.fstat(use.descriptor).st_size) and folder.is_dir()

        await use.wait(shared=True)
        os.utime(use.descriptor)
        if not is_whole():
            with FileLock(folder.with_name(f"{name}.building")) as building:
                await building.wait()
                if not is_whole():
                    os.ftruncate(use.descriptor, 0)
                    await to_the_end(asyncio.to_thread(remove_tree, folder))
                    folder.mkdir()
                    if build:
                        await build(folder)
                    os.pwrite(use.descriptor, b"whole", 0)
        yield folder


async def remove_unused(settings: Settings) -> None:
    await asyncio.to_thread(_remove_unused, settings.home / _FOLDER, time.time() - UNUSED_DAYS * 86_400)


def _remove_unused(top: Path, before: float) -> None:
    for path in top.glob("*.used"):
        with FileLock(path) as use:
            folder = path.with_suffix("")
            if folder.exists() and path.stat().st_mtime < before and use.try_acquire():
                os.ftruncate(use.descriptor, 0)
                remove_tree(folder)
