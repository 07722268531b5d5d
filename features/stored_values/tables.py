"""The values, and the reads and puts that a run's completion has yet to settle."""

import zlib
from typing import NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    LargeBinary,
    Select,
    String,
    Table,
    bindparam,
    delete,
    func,
    literal,
    or_,
    select,
    tuple_,
)

from ...engine.scheduler.progress import StepStatus
from ...store.database import advisory_lock, all_rows, first_row, insert, upsert
from ...store.tables import metadata, table_of, workspace_column
from ...store.tables.runs import nodes, runs

_LOCKS_A_WORKSPACE = 64
"""Postgres has room for only so many locks, and one transaction may write thousands of keys."""

key_values = Table(
    "key_values",
    metadata,
    workspace_column(primary_key=True),
    Column("scope", String, primary_key=True),
    Column("owner", String, primary_key=True),
    # Bytes, since a key is the user's text and may hold a NUL.
    Column("key", LargeBinary, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
)


class Place(NamedTuple):
    """The primary key of `key_values`."""

    workspace_id: str
    scope: str
    owner: str
    key: bytes


class Pending(NamedTuple):
    """A put that waits for its run to complete, or a read that such a put may follow from."""

    run_id: str
    workspace_id: str
    scope: str
    owner: str
    key: bytes
    path: str
    step_id: str
    seq: int
    """Its step's node in the log; 0 if it was kept from an earlier run."""
    position: bytes
    """Sorts as the steps, items and rounds of the pipeline do."""
    as_of: float
    sealed: bytes | None
    """None for a read."""

    @property
    def place(self) -> Place:
        return Place(self.workspace_id, self.scope, self.owner, self.key)


pending_values = table_of(
    "pending_values",
    Pending,
    *(Column(name, String, primary_key=True) for name in ("run_id", "scope", "owner", "path")),
    Column("key", LargeBinary, primary_key=True),
    Column("as_of", Double, nullable=False),
    Index(None, "run_id", "key", "position"),
)

_pending = pending_values.c
_has_not_completed = (
    select(nodes.c.seq)
    .where(nodes.c.run_id == _pending.run_id, nodes.c.seq == _pending.seq)
    .where(or_(nodes.c.status == StepStatus.FAILED.value, nodes.c.status == StepStatus.CANCELLED.value))
    .exists()
)
_STANDING = select(pending_values).where(_pending.run_id == bindparam("run"), ~_has_not_completed)
_OF_RUN = _STANDING.order_by(_pending.position)
_LAST = _STANDING.where(*(_pending[name] == bindparam(name) for name in ("scope", "owner", "key")))
_LAST_PUT, _LAST_READ = (
    _LAST.where(kind).order_by(_pending.position.desc()).limit(1)
    for kind in (_pending.sealed.is_not(None), _pending.sealed.is_(None))
)
_SEALED = select(key_values.c.sealed).where(*(key_values.c[name] == bindparam(name) for name in Place._fields))


def lock(connection: Connection, *places: Place) -> None:
    """Until the transaction ends, no other writes there."""
    shares = {(place.workspace_id, zlib.crc32(place.key) % _LOCKS_A_WORKSPACE) for place in places}
    for workspace, share in sorted(shares):
        advisory_lock(connection, "stored values", workspace, str(share))


def sealed_value(connection: Connection, place: Place) -> bytes | None:
    sealed: bytes | None = connection.scalar(_SEALED, place._asdict())
    return sealed


def put_value(connection: Connection, place: Place, sealed: bytes) -> None:
    upsert(connection, key_values, {**place._asdict(), "sealed": sealed}, {"sealed": sealed})


def delete_value(connection: Connection, place: Place) -> None:
    connection.execute(delete(key_values).filter_by(**place._asdict()))


def values_after(
    connection: Connection, after: Place, scopes: list[str], owner: str | None, limit: int
) -> list[tuple[Place, bytes]]:
    order = key_values.c.scope, key_values.c.owner, key_values.c.key
    query = select(key_values).filter_by(workspace_id=after.workspace_id, **({"owner": owner} if owner else {}))
    query = query.where(key_values.c.scope.in_(scopes), tuple_(*order) > tuple(after[1:]))
    return [(Place(*row[:-1]), row.sealed) for row in connection.execute(query.order_by(*order).limit(limit))]


def add_pending(connection: Connection, rows: list[Pending]) -> None:
    statement = insert(connection, pending_values)
    changed = {name: statement.excluded[name] for name in ("seq", "as_of", "sealed")}
    if rows:
        statement = statement.on_conflict_do_update(index_elements=pending_values.primary_key, set_=changed)
        connection.execute(statement, [row._asdict() for row in rows])


def pending_of(connection: Connection, run_id: str) -> list[Pending]:
    """In the pipeline's order, less those of steps that failed after all."""
    return all_rows(connection, Pending, _OF_RUN, run=run_id)


def last_pending(connection: Connection, run_id: str, place: Place, *, is_put: bool) -> Pending | None:
    query = _LAST_PUT if is_put else _LAST_READ
    return first_row(connection, Pending, query, run=run_id, scope=place.scope, owner=place.owner, key=place.key)


def count_waiting_puts(connection: Connection, run_id: str) -> int:
    return connection.execute(select(func.count(_pending.sealed)).where(_pending.run_id == run_id)).scalar_one()


def delete_values_of_runs(connection: Connection, run_ids: Select[str]) -> None:
    """A run shares its directory only with its retries, which are deleted with it."""
    owners = select(runs.c.workspace_id, literal("RUN"), runs.c.directory).where(runs.c.id.in_(run_ids))
    place = tuple_(key_values.c.workspace_id, key_values.c.scope, key_values.c.owner)
    connection.execute(delete(key_values).where(place.in_(owners)))
    connection.execute(delete(pending_values).where(_pending.run_id.in_(run_ids)))
