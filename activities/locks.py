"""File locks. The system lets go of them when their holder dies, so none is ever stale."""

import asyncio
import fcntl
import os
from pathlib import Path
from typing import Self

_POLL_SECONDS = 0.05


class FileLock:
    def __init__(self, file: Path | int) -> None:
        self.descriptor = file if isinstance(file, int) else os.open(file, os.O_RDWR | os.O_CREAT, 0o600)

    def acquire(self, *, shared: bool = False) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def try_acquire(self, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(self.descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    async def wait(self, *, shared: bool = False) -> None:
        """As `acquire`, for an event loop. It polls, since a thread that waited for the lock could not be cancelled."""
        while not self.try_acquire(shared=shared):
            await asyncio.sleep(_POLL_SECONDS)

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        """Gives up this process's hold. A child that inherited the descriptor keeps the lock."""
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
