"""What the bodies that read outside data share about their output."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from ..engine.definition import Step
from ..engine.limits import INLINE_BYTES

T = TypeVar("T")


def is_kept(step: Step) -> bool:
    """Whether anything reads the step's output. If nothing does, output that cannot be a value is no failure."""
    return step.output_key is not None or step.output_schema is not None


async def off_loop_if_large(size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > INLINE_BYTES else work()
