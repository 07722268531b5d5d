"""Locked versions by digest. One never changes, so each process keeps those that it has used."""

import threading
import time

from cachetools import LRUCache
from sqlalchemy import Connection, select, update

from ..engine.compiled import SCHEMA_VERSION, CompiledPipeline, LockedVersion
from ..engine.errors import NotFound, Refused
from ..engine.jsondata import encode
from .blobs import digest_of
from .database import Database, upsert
from .tables.pipelines import locked_versions

_STEPS_CACHED = 50_000


def put(connection: Connection, workspace: str, locked: LockedVersion) -> str:
    digest = digest_of(encode(locked))
    used = {"used_at": time.time()}
    upsert(connection, locked_versions, {"workspace_id": workspace, "digest": digest, "locked": locked, **used}, used)
    return digest


def mark_used(connection: Connection, workspace: str, digest: str) -> None:
    """Keeps it from being deleted. A process may have cached one that has been, so this raises NotFound."""
    used = update(locked_versions).filter_by(workspace_id=workspace, digest=digest).values(used_at=time.time())
    if not connection.execute(used).rowcount:
        raise _missing(digest)


def _missing(digest: str) -> NotFound:
    return NotFound(f"There is no version with the digest {digest}.")


class VersionCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._known: LRUCache[tuple[str, str], CompiledPipeline] = LRUCache(
            _STEPS_CACHED, lambda compiled: len(compiled.steps) + 20
        )

    async def get(self, workspace: str, digest: str) -> CompiledPipeline:
        return self._cached(workspace, digest) or await self._database.read(self.read, workspace, digest)

    def get_now(self, workspace: str, digest: str) -> CompiledPipeline:
        return self._cached(workspace, digest) or self._database.read_now(self.read, workspace, digest)

    def read(self, connection: Connection, workspace: str, digest: str) -> CompiledPipeline:
        if compiled := self._cached(workspace, digest):
            return compiled
        locked = connection.scalar(select(locked_versions.c.locked).filter_by(workspace_id=workspace, digest=digest))
        if locked is None:
            raise _missing(digest)
        if locked.schema_version > SCHEMA_VERSION:
            raise Refused(f"Version {digest[:12]} was stored by a newer Stepwell than this one. Upgrade Stepwell.")
        compiled = CompiledPipeline(locked)
        with self._lock:
            self._known[workspace, digest] = compiled
        return compiled

    def _cached(self, workspace: str, digest: str) -> CompiledPipeline | None:
        with self._lock:
            return self._known.get((workspace, digest))
