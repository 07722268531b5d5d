"""Events: what has happened in a workspace, for waiting steps and for triggers."""

from sqlalchemy import Column, Double, Index, Integer, String, Table

from . import Packed, Serial, metadata, workspace_column

events = Table(
    "events",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    Column("event", String, nullable=False),
    Column("dedupe_key", String),
    Column("depth", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("payload", Packed(), nullable=False),
    Index(None, "workspace_id", "event", "dedupe_key", unique=True),
    Index(None, "workspace_id", "event", "created_at"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)
