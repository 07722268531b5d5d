"""Proposed plans. What was proposed never changes: only what has been approved of it, and how it has fared."""

from sqlalchemy import Boolean, Column, Double, Index, String, Table

from ...store.tables import Packed, Serial, metadata, workspace_column

orchestrations = Table(
    "orchestrations",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    workspace_column(),
    Column("status", String, nullable=False),
    Column("goal", String, nullable=False),
    Column("ticket_id", String),
    Column("awaits_approval", Boolean, nullable=False),
    # The run that approval started, and the latest retry of it.
    Column("family", String),
    Column("run_id", String),
    Column("reason", String),
    Column("key", String),
    Column("proposed_by", String, nullable=False),
    Column("proposed_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("approvals", Packed(), nullable=False),
    Column("failed_parts", Packed(), nullable=False),
    Column("terms", Packed(), nullable=False),
    Column("proposal", Packed(), nullable=False),
    Column("deliverable", Packed()),
    Index(None, "workspace_id", "number"),
    Index(None, "workspace_id", "status", "number"),
    Index(None, "workspace_id", "awaits_approval", "number"),
    Index(None, "workspace_id", "key", unique=True),
    sqlite_autoincrement=True,
)
