"""Steps' own templates and schemas run in threads of this process, and are stopped when they take too long."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ...engine.limits import TEMPLATE_SECONDS
from ...engine.processor_time import IN_PROGRESS, IN_PROGRESS_LOCK, OutOfTime
from ..threads import raise_in

T = TypeVar("T")

_threads = ThreadPoolExecutor(256, "templates")


async def in_template_thread(work: Callable[[], T]) -> T:
    """The threads of `asyncio.to_thread` are few, and a few slow templates would leave none for anything else."""
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


class TemplateWatch:
    """Counts from the first look that finds a template rendering, so a quick one never reads a clock."""

    def __init__(self, seconds: float = TEMPLATE_SECONDS) -> None:
        self._seconds = seconds
        self._began: dict[object, float] = {}

    async def stop_slow_ones(self) -> None:
        before, self._began = self._began, {}
        # Under the lock a thread can neither end nor go on to other work.
        with IN_PROGRESS_LOCK:
            for thread, rendering in IN_PROGRESS.items():
                now = _processor_time(thread)
                self._began[rendering] = began = before.get(rendering, now)
                if now - began > self._seconds:
                    raise_in(thread, OutOfTime)


def _processor_time(thread: int) -> float:
    # macOS does not tell another thread's.
    clock_of = getattr(time, "pthread_getcpuclockid", None)
    return time.clock_gettime(clock_of(thread)) if clock_of else time.process_time()
