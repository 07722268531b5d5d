"""Locked versions by digest. One never changes, so each process keeps those that it has used."""

import threading
import time

from cachetools import LRUCache
from sqlalchemy import Connection, select, update

from ..engine.errors import NotFound, Refused
from ..engine.jsondata import encode
from ..engine.plan import SCHEMA_VERSION, LockedVersion, Plan
from .blobs import digest_of
from .database import Database, upsert
from .tables.templates import plans

_STEPS_CACHED = 50_000


def put(connection: Connection, workspace: str, locked: LockedVersion) -> str:
    digest = digest_of(encode(locked))
    used = {"used_at": time.time()}
    upsert(connection, plans, {"workspace_id": workspace, "digest": digest, "locked": locked, **used}, used)
    return digest


def hold_plan(connection: Connection, workspace: str, digest: str) -> None:
    """Keeps it from being deleted. A process may have cached one that has been, so this raises NotFound."""
    used = update(plans).filter_by(workspace_id=workspace, digest=digest).values(used_at=time.time())
    if not connection.execute(used).rowcount:
        raise _missing(digest)


def _missing(digest: str) -> NotFound:
    return NotFound(f"There is no version with the digest {digest}.")


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._known: LRUCache[tuple[str, str], Plan] = LRUCache(_STEPS_CACHED, lambda plan: len(plan.steps) + 20)

    async def get(self, workspace: str, digest: str) -> Plan:
        return self._cached(workspace, digest) or await self._database.read(self.read, workspace, digest)

    def get_now(self, workspace: str, digest: str) -> Plan:
        return self._cached(workspace, digest) or self._database.read_now(self.read, workspace, digest)

    def read(self, connection: Connection, workspace: str, digest: str) -> Plan:
        if plan := self._cached(workspace, digest):
            return plan
        locked = connection.scalar(select(plans.c.locked).filter_by(workspace_id=workspace, digest=digest))
        if locked is None:
            raise _missing(digest)
        if locked.schema_version > SCHEMA_VERSION:
            raise Refused(f"Version {digest[:12]} was stored by a newer Stepwell than this one. Upgrade Stepwell.")
        plan = Plan(locked)
        with self._lock:
            self._known[workspace, digest] = plan
        return plan

    def _cached(self, workspace: str, digest: str) -> Plan | None:
        with self._lock:
            return self._known.get((workspace, digest))
