"""Waits for the store or Temporal: a deployment may bring them up in any order, and an outage is no step's fault."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from ..engine.errors import Refused
from ..store.database import Database

logger = logging.getLogger(__name__)

T = TypeVar("T")

_PAUSE_SECONDS = 0.5


class NotYet(Refused):
    """Something is missing that may still be starting."""


async def retry_while_down(attempt: Callable[[], Awaitable[T]], seconds: float = math.inf) -> T:
    outage = _Outage(seconds)
    while True:
        with outage:
            return await attempt()
        await asyncio.sleep(_PAUSE_SECONDS)


def retry_while_down_now(attempt: Callable[[], T]) -> T:
    """The same for a thread, as `read_now` is to `read`."""
    outage = _Outage(math.inf)
    while True:
        with outage:
            return attempt()
        time.sleep(_PAUSE_SECONDS)


class _Outage:
    """Swallows the errors that an outage causes, until the time is up."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        self._logged: set[str] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, NotYet | OperationalError) or (left := self._deadline - time.monotonic()) <= 0:
            return False
        # Steps wait in silence: there may be hundreds, and the background jobs log the outage.
        if isinstance(error, NotYet) and str(error) not in self._logged:
            self._logged.add(str(error))
            logger.warning("Waiting up to %.0f s more: %s", left, error)
        return True


async def await_database(url: str, seconds: float, check: Callable[[Connection], None] = lambda _: None) -> None:
    database = Database(url)

    async def attempt() -> None:
        try:
            await database.read(check)
        except OperationalError as error:
            raise (Refused if database.is_sqlite else NotYet)(f"The database cannot be opened: {error.orig}") from None

    try:
        await retry_while_down(attempt, seconds)
    finally:
        database.close()
