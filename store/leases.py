"""Turns at something slow, across workers. The lease of a holder that died runs out."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sqlalchemy import Connection, delete, update
from sqlalchemy.exc import OperationalError

from .database import Database, insert
from .tables.access import leases

_SECONDS = 12
_LONGEST_PAUSE = 0.25


@asynccontextmanager
async def leased(database: Database, workspace: str, name: str) -> AsyncIterator[None]:
    """Waits for the lease, and renews it for as long as it is held."""
    lease = {"workspace_id": workspace, "name": name, "holder": uuid.uuid4().hex}

    async def keep() -> None:
        while True:
            await asyncio.sleep(_SECONDS / 4)
            with suppress(OperationalError):
                await database.write(_renew, lease)

    pause = 0.01
    while not await database.write(_take, lease):
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    keeping = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeping.cancel()
        await database.write(lambda connection: connection.execute(delete(leases).filter_by(**lease)).close())


def _take(connection: Connection, lease: dict[str, str]) -> bool:
    now = time.time()
    mine = lease | {"expires_at": now + _SECONDS}
    statement = insert(connection, leases).values(mine)
    taking = statement.on_conflict_do_update(
        index_elements=leases.primary_key, set_=mine, where=leases.c.expires_at < now
    )
    return connection.execute(taking.returning(leases.c.holder)).first() is not None


def _renew(connection: Connection, lease: dict[str, str]) -> None:
    connection.execute(update(leases).filter_by(**lease).values(expires_at=time.time() + _SECONDS))
