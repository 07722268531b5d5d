"""Agents and teams, and what agent steps have done so far."""

import time
from typing import NamedTuple

from sqlalchemy import Column, Connection, LargeBinary, Select, String, Table, delete, select

from ...engine.definition import Spec
from ...engine.jsondata import Json
from ...store.database import all_rows, first_row, insert
from ...store.tables import Packed, metadata, table_of, workspace_column
from ...store.tables.access import Authors, authors_column


class Record(NamedTuple):
    """An agent or a team."""

    workspace_id: str
    id: str
    spec: dict[str, Json]
    updated_at: float
    authors: Authors


def _records(name: str) -> Table:
    keys = workspace_column(primary_key=True), Column("id", String, primary_key=True)
    return table_of(name, Record, *keys, Column("spec", Packed(), nullable=False), authors_column())


agents = _records("agents")
teams = _records("teams")

# Journals. Encrypted, since a prompt or a tool's result may hold a secret, and a resumed step needs it whole.
agent_turns = Table(
    "agent_turns",
    metadata,
    Column("conversation", String, primary_key=True),
    Column("name", String, primary_key=True),
    workspace_column(),
    Column("run_id", String, nullable=False, index=True),
    Column("sealed", LargeBinary, nullable=False),
)


def delete_rows_of_runs(connection: Connection, ids: Select[str]) -> None:
    connection.execute(delete(agent_turns).where(agent_turns.c.run_id.in_(ids)))


def record_by_id(connection: Connection, table: Table, workspace: str, record_id: str) -> Record | None:
    return first_row(connection, Record, select(table).filter_by(workspace_id=workspace, id=record_id))


def record_ids(connection: Connection, table: Table, workspace: str) -> list[str]:
    return list(connection.scalars(select(table.c.id).filter_by(workspace_id=workspace)))


def records(
    connection: Connection, table: Table, workspace: str, after: str = "", limit: int | None = None
) -> list[Record]:
    query = select(table).where(table.c.workspace_id == workspace, table.c.id > after)
    return all_rows(connection, Record, query.order_by(table.c.id).limit(limit))


def save_record(
    connection: Connection, table: Table, workspace: str, record_id: str, spec: Spec, authors: Authors, *, replace: bool
) -> None:
    fields = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    changed = {"spec": fields, "updated_at": time.time(), "authors": authors}
    statement = insert(connection, table).values(workspace_id=workspace, id=record_id, **changed)
    if replace:
        connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changed))
    else:
        connection.execute(statement.on_conflict_do_nothing())


def delete_records(connection: Connection, table: Table, workspace: str, ids: list[str]) -> None:
    connection.execute(delete(table).filter_by(workspace_id=workspace).where(table.c.id.in_(ids)))


def journal_entries(connection: Connection, conversation: str) -> dict[str, bytes]:
    query = select(agent_turns.c.name, agent_turns.c.sealed).filter_by(conversation=conversation)
    return {row.name: row.sealed for row in connection.execute(query)}


def add_journal_entry(
    connection: Connection, workspace: str, run_id: str, conversation: str, name: str, sealed: bytes
) -> bytes | None:
    """If there is one of this name already, it stays, and is returned."""
    place = {"conversation": conversation, "name": name}
    statement = insert(connection, agent_turns).values(**place, workspace_id=workspace, run_id=run_id, sealed=sealed)
    if connection.execute(statement.on_conflict_do_nothing().returning(agent_turns.c.name)).first():
        return None
    return bytes(connection.execute(select(agent_turns.c.sealed).filter_by(**place)).scalar_one())
