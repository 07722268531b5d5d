"""Tickets, and what has been done to each. They outlive the runs that made them."""

from sqlalchemy import Column, Double, Index, Integer, String, Table

from ...store.tables import Packed, Serial, metadata, workspace_column

tickets = Table(
    "tickets",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    workspace_column(),
    Column("title", String, nullable=False),
    Column("body", String),
    Column("url", String),
    Column("repo_full_name", String),
    Column("assignee", String),
    Column("status", String, nullable=False),
    Column("result", Packed()),
    Column("reason", String),
    Column("revision", Integer, nullable=False),
    Column("created_by", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Index(None, "workspace_id", "number"),
    Index(None, "workspace_id", "status", "number"),
    Index(None, "workspace_id", "assignee", "number"),
    sqlite_autoincrement=True,
)

ticket_changes = Table(
    "ticket_changes",
    metadata,
    Column("ticket_id", String, primary_key=True),
    Column("revision", Integer, primary_key=True),
    workspace_column(),
    Column("status", String, nullable=False),
    Column("assignee", String),
    Column("made_by", String, nullable=False),
    Column("made_at", Double, nullable=False),
    # A step's idempotency key or a request's dedupe key: whoever gives it again changes nothing.
    Column("key", String),
    Index(None, "workspace_id", "key", unique=True),
)
