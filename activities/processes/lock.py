"""Keeps two copies of one step from overlapping, also across a worker's death."""

import asyncio
import fcntl
import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ...engine.context import StepContext

_POLL_SECONDS = 0.02
_ABOVE_SCRIPTS_OWN = 100


@dataclass(frozen=True)
class StepLock:
    """The step's processes inherit the descriptor, so the lock outlives a worker for as long as they do."""

    path: Path
    descriptor: int


@asynccontextmanager
async def step_lock(ctx: StepContext) -> AsyncIterator[StepLock]:
    path = ctx.run_dir.absolute().parent / ".locks" / hashlib.sha256(ctx.idempotency_key.encode()).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = _acquire(path)
    if descriptor is None:
        ctx.log("Waiting for an earlier copy of this step to end.")
    while descriptor is None:
        await asyncio.sleep(_POLL_SECONDS)
        descriptor = _acquire(path)
    try:
        yield StepLock(path, descriptor)
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _acquire(path: Path) -> int | None:
    with path.open("ab", buffering=0) as file, suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since it was opened.
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            # The watchdog removes the file only while it names the worker that died.
            if file.tell():
                file.truncate(0)
            file.write(str(os.getpid()).encode())
            return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _ABOVE_SCRIPTS_OWN)
    return None
