"""Leases: how a process shows that it still holds something, and how the others tell that it is gone.

A lease is a holder and a time, which a `Renewer` moves on and a `HolderWatch` judges. A step's claim has them in its
own row, beside its result. Anything else is held by name, with `leased`.
"""

import asyncio
import socket
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import psutil
from sqlalchemy import Connection, delete, select, update
from sqlalchemy.exc import SQLAlchemyError

from .database import Database, first_row, insert
from .due import is_due
from .tables.access import Lease, leases

LEASE_SECONDS = 8
_RENEW_SECONDS = 2
_CHANCE_TO_RENEW_SECONDS = 3
_LONGEST_PAUSE = 0.25


def new_expiry() -> float:
    return time.time() + LEASE_SECONDS


def has_run_out(expires_at: float) -> bool:
    return is_due(expires_at, LEASE_SECONDS)


def process_name(pid: int | None = None) -> str:
    """Of this process, by default. As a holder, it keeps its lease for as long as it can be seen to run."""
    process = psutil.Process(pid)
    return f"{socket.gethostname()} {process.pid} {round(process.create_time())}"


def _still_runs(holder: str) -> bool:
    """A process on this host that is only frozen or overloaded is not dead, whatever its lease says."""
    try:
        pid = int(holder.split()[-2])
        return process_name(pid) == holder and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Renewer:
    """Renews all the leases that it holds in one write, however many they are."""

    def __init__(self, database: Database, renew: Callable[[Connection, list[str]], None]) -> None:
        self._database, self._renew = database, renew
        self.held: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def holding(self, key: str) -> Iterator[None]:
        self.held.add(key)
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._keep_renewing())
        try:
            yield
        finally:
            self.held.discard(key)

    async def _keep_renewing(self) -> None:
        while self.held:
            await asyncio.sleep(_RENEW_SECONDS)
            if self.held:
                with suppress(SQLAlchemyError):
                    await self._database.write(self._renew, list(self.held))


class HolderWatch:
    """Is shown a lease again and again, by one who waits for it."""

    def __init__(self, *, may_be_frozen: bool = True) -> None:
        """With `may_be_frozen`, a process on this host holds on for as long as it exists."""
        self._may_be_frozen = may_be_frozen
        self._seen_alive = time.monotonic()
        self._expires_at: float | None = None

    def is_gone(self, holder: str, expires_at: float) -> bool:
        if expires_at != self._expires_at:
            # Renewed, whatever the two hosts' clocks say.
            self._seen_alive, self._expires_at = time.monotonic(), expires_at
        is_on_this_host = holder.startswith(f"{socket.gethostname()} ")
        if not has_run_out(expires_at) or (self._may_be_frozen and is_on_this_host and _still_runs(holder)):
            self._seen_alive = time.monotonic()
            return False
        # A lease also runs out while the store is down, so a holder that cannot be seen gets time to renew it.
        is_dead = is_on_this_host and not _still_runs(holder)
        return is_dead or time.monotonic() - self._seen_alive > _CHANCE_TO_RENEW_SECONDS


@asynccontextmanager
async def leased(database: Database, workspace: str, name: str) -> AsyncIterator[None]:
    """Waits for the lease, and renews it for as long as it is held.

    The holder is no process's name, so a frozen process loses it, and so does one that failed to give it back. A write
    that must not follow such a loss checks for itself that what it has read still stands.
    """
    mine = {"workspace_id": workspace, "name": name, "holder": uuid.uuid4().hex}
    watch, pause, abandoned = HolderWatch(), 0.01, None
    while other := await database.write(_take, mine, abandoned):
        abandoned = other if watch.is_gone(other.holder, other.expires_at) else None
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
    try:
        with Renewer(database, partial(_renew, workspace=workspace, holder=mine["holder"])).holding(name):
            yield
    finally:
        await database.write(_delete, mine)


def _take(connection: Connection, mine: dict[str, str], abandoned: Lease | None) -> Lease | None:
    """None if the lease is now this holder's; else the lease as it stands."""
    if abandoned:
        # Only as it was seen: it may have been renewed or taken over since.
        connection.execute(delete(leases).filter_by(**abandoned._asdict()))
    statement = insert(connection, leases).values(**mine, expires_at=new_expiry())
    if connection.scalar(statement.on_conflict_do_nothing().returning(leases.c.holder)):
        return None
    query = select(leases).filter_by(workspace_id=mine["workspace_id"], name=mine["name"])
    return first_row(connection, Lease, query) or _take(connection, mine, None)


def _renew(connection: Connection, names: list[str], *, workspace: str, holder: str) -> None:
    held = update(leases).filter_by(workspace_id=workspace, holder=holder).where(leases.c.name.in_(names))
    connection.execute(held.values(expires_at=new_expiry()))


def _delete(connection: Connection, mine: dict[str, str]) -> None:
    connection.execute(delete(leases).filter_by(**mine))
