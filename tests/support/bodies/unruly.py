"""Bodies that harm the process they run in."""

import asyncio
import ctypes
import multiprocessing
import os
import re
import subprocess
import threading
import time
from pathlib import Path

from stepwell import StepContext, body

_kept = []


def _crash():
    ctypes.string_at(0)


@body("test.pid")
def pid():
    return os.getpid()


@body("test.crashPure", pure=True)
def crash_pure():
    _crash()


@body("test.crashAmong")
def crash_among(folder: Path, item: int, guilty: int, count: int):
    """Every item waits for all the others to begin, and the innocent ones for the guilty one's second run."""
    with (folder / str(item)).open("a") as file:
        file.write("x")
    while len(list(folder.iterdir())) < count:
        time.sleep(0.02)
    if item == guilty:
        _crash()
    while (folder / str(guilty)).stat().st_size < 2:
        time.sleep(0.02)
    return item


@body("test.stuck")
def stuck(note: Path):
    """In C, with the GIL, and with a child."""
    child = subprocess.Popen(["sleep", "600"])
    note.write_text(f"{os.getpid()} {child.pid}")
    re.match(r"(a+)+$", "a" * 100 + "b")


@body("test.tidy")
def tidy(context: StepContext):
    try:
        while True:
            time.sleep(0.01)
    finally:
        context.log("tidied")


@body("test.keep")
def keep(megabytes: int, fail: bool = False, stay: bool = False):
    _kept.append(b"x" * (megabytes << 20))
    time.sleep(600 * stay)
    if fail:
        raise ValueError(os.getpid())
    return os.getpid()


@body("test.leaveThread")
def leave_thread():
    threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    return os.getpid()


def _double(number):
    return 2 * number


@body("test.inProcesses")
def in_processes(method: str):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(_double, [1, 2])


@body("test.toThread")
async def to_thread():
    return await asyncio.to_thread(os.getpid)


@body("test.awaitChild")
async def await_child(note: Path):
    child = await asyncio.create_subprocess_exec("sleep", "600")
    note.write_text(str(child.pid))
    await child.wait()
