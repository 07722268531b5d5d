"""Agents and teams, and what agent steps have done so far."""

from sqlalchemy import Column, Connection, Double, LargeBinary, Select, String, Table, delete

from ...store.tables import Packed, metadata, workspace_column


def _records(name: str) -> Table:
    return Table(
        name,
        metadata,
        workspace_column(primary_key=True),
        Column("id", String, primary_key=True),
        Column("spec", Packed(), nullable=False),
        Column("updated_at", Double, nullable=False),
    )


agents = _records("agents")
teams = _records("teams")

# Encrypted, since a prompt or a tool's result may hold a secret, and a resumed step needs it whole.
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
