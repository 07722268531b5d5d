"""Waits at start for what a deployment may bring up in any order."""

import asyncio
import logging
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


async def patiently(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    deadline, told = time.monotonic() + seconds, set()
    while True:
        try:
            return await attempt()
        except NotYet as error:
            if (left := deadline - time.monotonic()) <= 0:
                raise
            if str(error) not in told:
                told.add(str(error))
                logger.warning("Waiting up to %.0f s more: %s", left, error)
        await asyncio.sleep(_PAUSE_SECONDS)


async def await_database(url: str, seconds: float, check: Callable[[Connection], None] = lambda _: None) -> None:
    database = Database(url)

    async def attempt() -> None:
        try:
            await database.read(check)
        except OperationalError as error:
            raise (Refused if database.is_sqlite else NotYet)(f"The database cannot be opened: {error.orig}") from None

    try:
        await patiently(attempt, seconds)
    finally:
        database.close()
