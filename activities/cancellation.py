"""Work that a cancel must not cut short."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def to_the_end(work: Awaitable[T], *, raise_cancel: bool = True) -> T:
    """A cancel that comes meanwhile waits for the work, and is raised afterwards.

    Without `raise_cancel` the caller gets the outcome all the same, and learns of the cancel from `Task.cancelling`.
    """
    task, cancel = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancel = error
    if cancel and raise_cancel:
        # As the cause, a failure of the work is not lost.
        raise cancel from (None if task.cancelled() else task.exception())
    return task.result()
