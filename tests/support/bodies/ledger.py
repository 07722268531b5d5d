"""Bodies that leave a trace in a file, for tests that kill things."""

import asyncio
import os
import time
from pathlib import Path

from stepwell import StepContext, body


def _write(path: Path, line: str):
    with path.open("a") as ledger:
        ledger.write(f"{line}\n")


@body("test.enter")
def enter(context: StepContext, ledger: Path, name: str, seconds: float = 0):
    """Gives a token of this one execution, so that a recorded output says which line of the ledger made it."""
    token = os.urandom(6).hex()
    _write(ledger, f"{context.run_id} {name} {token}")
    time.sleep(seconds)
    return token


@body("test.hold")
def hold(folder: Path, name: str):
    """Notes that it began, and blocks until the file `NAME.go` is there."""
    _write(folder / name, "began")
    while not (folder / f"{name}.go").exists():
        time.sleep(0.05)
    _write(folder / name, "ended")
    return name


@body("test.holdAsync")
async def hold_async(folder: Path, name: str):
    """Blocks its event loop, as an async body should not."""
    await asyncio.sleep(0)
    return hold(folder, name)


@body("test.slowPure", pure=True)
def slow_pure(seconds: float):
    time.sleep(seconds)
    return seconds
