"""Repositories, the spaces that check them out, and what is said there."""

from sqlalchemy import Boolean, Column, Connection, Double, Index, Integer, Select, String, Table, delete

from ...store.tables import Packed, Serial, metadata, workspace_column

repos = Table(
    "repos",
    metadata,
    workspace_column(primary_key=True),
    Column("id", String, primary_key=True),
    Column("full_name", String, nullable=False),
    Column("local_path", String),
    Column("clone_url", String),
    Column("default_branch", String),
    Column("token_secret", String),
    Column("api_url", String),
    Column("created_at", Double, nullable=False),
)

spaces = Table(
    "spaces",
    metadata,
    Column("number", Serial, primary_key=True),
    workspace_column(),
    Column("id", String, nullable=False),
    Column("name", String, nullable=False),
    Column("mode", String, nullable=False),
    Column("agent_ids", Packed(), nullable=False),
    Column("opened_by_run", String),
    Column("created_at", Double, nullable=False),
    Index(None, "workspace_id", "id", unique=True),
    sqlite_autoincrement=True,
)

# Every worktree that Stepwell made. A row is written before its folder, and outlives its run and its space.
worktrees = Table(
    "worktrees",
    metadata,
    Column("path", String, primary_key=True),
    workspace_column(),
    Column("space_id", String, nullable=False),
    Column("made_by_run", String, nullable=False),
    # Null for a repository that was named by its path.
    Column("repo_id", String),
    Column("repo_name", String, nullable=False),
    # The folder of the repository that the worktree belongs to.
    Column("repository", String, nullable=False),
    # Null where the head is detached, as it is in a read-only space.
    Column("branch", String),
    Column("base_commit", String, nullable=False),
    Column("ready", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
    Index(None, "workspace_id", "space_id"),
)

space_messages = Table(
    "space_messages",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("space_id", String, nullable=False),
    # Set for an agent's prompts and answers, which go with their run. A post stays.
    Column("run_id", String, index=True),
    Column("dedupe_key", String, unique=True),
    Column("conversation", String),
    Column("sender", String, nullable=False),
    Column("from_agent", Boolean, nullable=False),
    Column("content", Packed(), nullable=False),
    Column("created_at", Double, nullable=False),
    Index(None, "workspace_id", "space_id", "id"),
    sqlite_autoincrement=True,
)

gate_announcements = Table(
    "gate_announcements",
    metadata,
    Column("wait_id", String, primary_key=True),
    workspace_column(),
    Column("run_id", String, nullable=False, index=True),
    Column("tries", Integer, nullable=False),
    # Null once it has been sent, or given up.
    Column("due_at", Double),
)


space_uses = Table(
    "space_uses",
    metadata,
    workspace_column(primary_key=True),
    Column("space_id", String, primary_key=True),
    Column("run_id", String, primary_key=True, index=True),
)


def delete_rows_of_runs(connection: Connection, ids: Select[str]) -> None:
    for table in (gate_announcements, space_messages, space_uses):
        connection.execute(delete(table).where(table.c.run_id.in_(ids)))
