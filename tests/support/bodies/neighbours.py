"""Bodies that make bad neighbours."""

import fcntl
import os
import resource
import time
from pathlib import Path

from stepwell import body


def _segfault():
    import ctypes

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


@body("neighbour.crash")
def crash():
    _segfault()


@body("neighbour.crashPure", pure=True)
def crash_pure():
    _segfault()


@body("neighbour.stick")
def stick():
    """Sleeps in C, and keeps the interpreter's lock."""
    import ctypes

    ctypes.PyDLL(None).sleep(600)


@body("neighbour.hoard")
def hoard(megabytes: int):
    held = b"x" * (megabytes * 10**6)
    raise ValueError(f"gave up with {len(held)} bytes")


@body("neighbour.sleep")
def sleep(ledger: Path, seconds: float):
    """Shares a lock on the ledger for as long as it runs."""
    with ledger.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        print(f"python {os.getpid()}", file=file, flush=True)
        time.sleep(seconds)
