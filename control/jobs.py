"""What a process does in the background: by the clock, or when the store has changed.

A job is for what Temporal cannot do for us, and says why where it is declared. The hourly work is in `cleanup`.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ..store.database import Database

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5
_LOG_AGAIN_SECONDS = 300
REST_SECONDS = 10
"""Work that waits for a change is done this often all the same."""
NEVER = math.inf
"""For `every`: the work is not done by the clock, unless it has failed."""


@dataclass(frozen=True)
class Job:
    name: str
    work: Callable[[], Awaitable[object]]
    every: float | None = None
    """Seconds. With none, it is done after any process's commit, and again soon if it gives true."""
    sooner: asyncio.Event | None = None
    at_once: bool = False


class FailureLog:
    """Logs the failures of one job, with a traceback. An outage repeats one, so each kind shows once in 5 minutes."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._quiet_until: dict[type[BaseException], float] = {}

    def add(self, error: BaseException) -> None:
        if (now := time.monotonic()) >= self._quiet_until.get(type(error), now):
            self._quiet_until[type(error)] = now + _LOG_AGAIN_SECONDS
            logger.warning("The job '%s' failed, and will be tried again: %r", self._name, error, exc_info=error)


def loops(jobs: Iterable[Job], database: Database) -> Iterator[Coroutine[Any, Any, None]]:
    watch = StoreWatch(database)
    # Only the store can tell of what another process has committed, and has not yet told Temporal.
    yield repeat(Job("store watch", watch.check, _WATCH_SECONDS))
    for job in jobs:
        yield repeat(watch.on_change(job) if job.every is None else job)


class StoreWatch:
    """One cheap look at the store for all the work that it may give, so that an idle process stays idle."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._version: object = None
        self._watchers: list[asyncio.Event] = []
        self._on_the_clock: set[asyncio.Event] = set()

    def on_change(self, job: Job) -> Job:
        """Has it done after any process's commit. If it fails, or says that it awaits a time, then at each check."""
        due = job.sooner or asyncio.Event()
        self._watchers.append(due)

        async def work() -> None:
            self._on_the_clock.add(due)
            if not await job.work():
                self._on_the_clock.discard(due)

        return replace(job, work=work, every=REST_SECONDS, sooner=due, at_once=True)

    async def check(self) -> None:
        before, self._version = self._version, await self._database.version()
        for due in self._on_the_clock if self._version == before else self._watchers:
            due.set()


async def repeat(job: Job) -> None:
    """Does the work every so often, and whenever `sooner` is set. A failure is logged, and does not end the loop."""
    due, failures, failed = job.sooner or asyncio.Event(), FailureLog(job.name), False
    if job.at_once:
        due.set()
    while True:
        seconds = job.every if job.every != NEVER else REST_SECONDS if failed else None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await due.wait()
        due.clear()
        try:
            await job.work()
            failed = False
        except Exception as error:
            failures.add(error)
            failed = True
