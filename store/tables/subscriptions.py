"""Triggers of type `piece`: what each piece has been told, and the requests that wait for it."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, String, Table

from . import Packed, Serial, metadata, workspace_column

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
