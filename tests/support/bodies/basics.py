"""Users' bodies, as the tests' stacks load them."""

import asyncio
import sys
import time
from pathlib import Path

from stepwell import StepContext, StepResult, body


@body("test.add")
def add(x: int, y: int = 1) -> int:
    return x + y


@body("test.addPure", pure=True)
def add_pure(x: int, y: int = 1) -> int:
    return x + y


@body("test.append")
def append(path: Path, line: str):
    with path.open("a") as ledger:
        ledger.write(f"{line}\n")


@body("test.python")
def python(context: StepContext, expression: str, value=None):
    return eval(expression, {"context": context, "value": value, "StepResult": StepResult, "sys": sys, "time": time})


@body("test.nap")
async def nap(seconds: float, blocking: bool = False):
    if blocking:
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)
    return seconds


@body("test.halfway")
def halfway(context: StepContext, until: Path):
    context.log("hello")
    context.progress(1, 4)
    while not until.exists():
        time.sleep(0.02)
    return 5


@body("test.dividePure", pure=True)
def divide_pure(x: int, by: int) -> float:
    return x / by
