"""Doing something again and again: by the clock, or when the store has changed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any

from ..store.database import Database

logger = logging.getLogger(__name__)

Work = Callable[[], Awaitable[object]]

_WATCH_SECONDS = 0.5
REST_SECONDS = 10
"""Work that waits for a change is done this often all the same."""


@dataclass(frozen=True)
class Job:
    work: Work
    every: float | None = None
    """Seconds. With none, it is done after any process's commit, and again soon if it gives true."""
    sooner: asyncio.Event | None = None
    at_once: bool = False


def loops(jobs: Iterable[Job], database: Database) -> Iterator[Coroutine[Any, Any, None]]:
    watch = StoreWatch(database)
    yield repeatedly(watch.look, _WATCH_SECONDS)
    for job in jobs:
        if job.every is None:
            yield watch.on_change(job.work, job.sooner)
        else:
            yield repeatedly(job.work, job.every, job.sooner, at_once=job.at_once)


class StoreWatch:
    """One cheap look at the store for all the work that it may give, so that an idle process stays idle."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._version: object = None
        self._watchers: list[asyncio.Event] = []
        self._on_the_clock: set[asyncio.Event] = set()

    def on_change(self, work: Work, sooner: asyncio.Event | None = None) -> Coroutine[Any, Any, None]:
        """Does the work after any process's commit. If it fails, or says that it awaits a time, then at each look."""
        due = sooner or asyncio.Event()
        self._watchers.append(due)

        @wraps(work)
        async def attend() -> None:
            self._on_the_clock.add(due)
            if not await work():
                self._on_the_clock.discard(due)

        return repeatedly(attend, REST_SECONDS, due, at_once=True)

    async def look(self) -> None:
        before, self._version = self._version, await self._database.version()
        for due in self._on_the_clock if self._version == before else self._watchers:
            due.set()


async def repeatedly(work: Work, seconds: float, sooner: asyncio.Event | None = None, *, at_once: bool = False) -> None:
    """Does the work every so often, and whenever `sooner` is set. A failure is logged, and does not end the loop."""
    sooner = sooner or asyncio.Event()
    if at_once:
        sooner.set()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()
        sooner.clear()
        try:
            await work()
        except Exception as error:
            logger.warning("%s failed, and will be tried again: %r", getattr(work, "__qualname__", work), error)
