"""Keeps users' code off the worker's event loop, where blocking would stop heartbeats and pass for a dead worker."""

import asyncio
import ctypes
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from ..engine.errors import StepError

T = TypeVar("T")

_WIND_UP_SECONDS = 1.5
_MOST_THREADS = 2_000


class StepInterrupted(BaseException):
    """Raised inside a body's thread when its step is cancelled or times out. `except Exception` does not hide it."""


class BodyThreads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "body")

    async def call(self, work: Callable[[], T]) -> T:
        """On a cancel the thread is interrupted as soon as it next runs Python code."""
        guard = threading.Lock()
        running_in: list[int] = []

        def run() -> T:
            running_in.append(threading.get_ident())
            try:
                return work()
            except (SystemExit, KeyboardInterrupt, StopIteration, asyncio.CancelledError) as error:
                raise _not_for_the_worker(error) from error
            finally:
                with guard:
                    running_in.clear()

        def interrupt() -> None:
            with guard:
                for thread in running_in:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(StepInterrupted)
                    )

        return await _outcome(self._pool.submit(run), interrupt)

    async def call_async(self, work: Coroutine[Any, Any, T]) -> T:
        """Users' async bodies share a loop of their own."""
        tasks: list[asyncio.Task[Any]] = []

        async def run() -> T:
            task = asyncio.current_task()
            assert task
            tasks.append(task)
            try:
                return await work
            except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:
                raise _not_for_the_worker(error) from error

        async def cancel() -> None:
            # Queued behind `run`, so the task is there by now.
            tasks[0].cancel()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        return await _outcome(future, lambda: asyncio.run_coroutine_threadsafe(cancel(), self._loop))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="async-bodies", daemon=True).start()
        return loop


def _not_for_the_worker(error: BaseException) -> StepError:
    return StepError(f"the body raised {error!r}")


async def _outcome(future: Future[T], interrupt: Callable[[], object]) -> T:
    outcome = asyncio.wrap_future(future)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
        interrupt()
        await asyncio.wait([outcome], timeout=_WIND_UP_SECONDS)
        raise
