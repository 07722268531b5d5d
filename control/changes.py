"""Wakes those who watch a run. Changes made by other processes are found by polling."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress

_POLL_SECONDS = 0.25


class Changes:
    def __init__(self) -> None:
        self._watchers: dict[str, set[asyncio.Event]] = {}
        self._closed = False

    def notify(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            for watcher in self._watchers.get(run_id, ()):
                watcher.set()

    def close(self) -> None:
        self._closed = True
        self.notify(list(self._watchers))

    async def watch(self, run_id: str, seconds: float | None = None) -> AsyncGenerator[None, None]:
        """Yields at once, and then whenever the run may have changed, until the time is up or the process stops."""
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        deadline = float("inf") if seconds is None else loop.time() + seconds
        watchers = self._watchers.setdefault(run_id, set())
        watchers.add(changed)
        try:
            while True:
                changed.clear()
                yield
                if self._closed or loop.time() >= deadline:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(deadline, loop.time() + _POLL_SECONDS)):
                        await changed.wait()
        finally:
            watchers.remove(changed)
            if not watchers:
                del self._watchers[run_id]
