"""What pieces keep between runs, and what flows look up in the core's tables."""

from typing import NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    Select,
    String,
    Table,
    delete,
    func,
    literal,
    select,
    tuple_,
)

from ...engine.scheduler.progress import OPEN_RUN
from ...store.database import insert
from ...store.tables import Packed, Serial, metadata, workspace_column
from ...store.tables.access import secrets
from ...store.tables.runs import blobs, runs, waits
from ...store.waits import is_waiting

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


# A row outlives its trigger until the piece has been told so.
subscriptions = Table(
    "subscriptions",
    metadata,
    Column("trigger_id", String, primary_key=True),
    workspace_column(),
    Column("template_id", String, nullable=False),
    Column("token_digest", String, nullable=False, unique=True),
    Column("sealed_token", LargeBinary, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("state", Packed(), nullable=False),
)

piece_inbox = Table(
    "piece_inbox",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("trigger_id", String, nullable=False),
    Column("dedupe_key", String),
    Column("failures", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("sealed_request", LargeBinary, nullable=False),
    Index(None, "trigger_id", "id"),
    sqlite_autoincrement=True,
)


class Place(NamedTuple):
    """The primary key of `key_values`."""

    workspace_id: str
    scope: str
    owner: str
    key: bytes


def sealed_value(connection: Connection, place: Place) -> bytes | None:
    sealed: bytes | None = connection.scalar(select(key_values.c.sealed).filter_by(**place._asdict()))
    return sealed


def put_value(connection: Connection, place: Place, sealed: bytes) -> None:
    statement = insert(connection, key_values).values(**place._asdict(), sealed=sealed)
    connection.execute(statement.on_conflict_do_update(index_elements=key_values.primary_key, set_={"sealed": sealed}))


def delete_value(connection: Connection, place: Place) -> None:
    connection.execute(delete(key_values).filter_by(**place._asdict()))


def delete_values_of_runs(connection: Connection, run_ids: Select[str]) -> None:
    """A run shares its directory only with its retries, which are deleted with it."""
    owners = select(runs.c.workspace_id, literal("RUN"), runs.c.directory).where(runs.c.id.in_(run_ids))
    place = tuple_(key_values.c.workspace_id, key_values.c.scope, key_values.c.owner)
    connection.execute(delete(key_values).where(place.in_(owners)))


def locked_secret(connection: Connection, workspace: str, name: str) -> bytes | None:
    query = select(secrets.c.sealed).filter_by(workspace_id=workspace, name=name).with_for_update()
    sealed: bytes | None = connection.scalar(query)
    return sealed


def waiting_in_attempt(connection: Connection, run_id: str, kind: str, attempt: str) -> str | None:
    """The id of its open wait. That of a later pause has the attempt's id and a number."""
    query = select(waits.c.id).filter_by(run_id=run_id, kind=kind).where(is_waiting())
    found: str | None = connection.scalar(query.where((waits.c.id == attempt) | waits.c.id.startswith(f"{attempt}.")))
    return found


def count_answered(connection: Connection, workspace: str, topic: str, kind: str) -> int:
    place = {"workspace_id": workspace, "open": False, "kind": kind, "topic": topic}
    query = select(func.count()).select_from(waits).filter_by(**place).where(waits.c.answer.is_not(None))
    return connection.execute(query).scalar_one()


def has_open_run(connection: Connection, workspace: str, directory: str) -> bool:
    """Among a run and its retries."""
    query = select(runs.c.id).filter_by(workspace_id=workspace, directory=directory)
    return connection.scalar(query.where(runs.c.status.in_([one.value for one in OPEN_RUN])).limit(1)) is not None


def sealed_reply(connection: Connection, workspace: str, family: str, key: str) -> bytes | None:
    query = select(blobs.c.data).filter_by(workspace_id=workspace, family=family, key=key)
    sealed: bytes | None = connection.scalar(query)
    return sealed
