"""Triggers, and the record of what set them off."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, String, Table

from . import Packed, Serial, metadata, workspace_column

triggers = Table(
    "triggers",
    metadata,
    Column("id", String, primary_key=True),
    workspace_column(),
    Column("template_id", String, nullable=False),
    # `manual`, `schedule`, `webhook` or a topic.
    Column("event", String, nullable=False),
    Column("enabled", Boolean, nullable=False),
    # As the published version spells it.
    Column("spec", Packed(), nullable=False),
    Column("token_digest", String, unique=True),
    Column("sealed_token", LargeBinary),
    Column("created_at", Double, nullable=False),
    Index(None, "workspace_id", "template_id", "event", unique=True),
)

# A new random stamp for each change to a workspace's triggers, by which a process knows that its copy is current.
trigger_stamps = Table(
    "trigger_stamps",
    metadata,
    workspace_column(primary_key=True),
    Column("stamp", String, nullable=False),
    Column("announced", Boolean, nullable=False),
)

# A row outlives its trigger until Temporal's schedule has gone too.
schedules = Table(
    "schedules",
    metadata,
    Column("trigger_id", String, primary_key=True),
    workspace_column(),
    Column("name", String, nullable=False),
    Column("revision", Integer, nullable=False),
    # The first slot that has not been dealt with. None while it is switched off.
    Column("next_at", Double),
    # When Temporal needs to be told more; 0 after a change.
    Column("rearm_at", Double, nullable=False),
    Column("check_at", Double, nullable=False, index=True),
)

firings = Table(
    "firings",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    # None for something that arrived and could not be read as an event.
    Column("trigger_id", String),
    Column("template_id", String),
    Column("event", String, nullable=False),
    Column("outcome", String, nullable=False),
    Column("reason", String),
    Column("run_id", String, index=True),
    # Only on a firing that started a run: what a later one is compared by.
    Column("held_key", String),
    Column("event_id", BigInteger),
    Column("delivery_id", BigInteger),
    Column("created_at", Double, nullable=False),
    Index(None, "trigger_id", "held_key", "id"),
    Index(None, "workspace_id", "trigger_id", "id"),
    Index(None, "workspace_id", "id"),
    Index(None, "workspace_id", "template_id", "id"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)

deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Serial, primary_key=True),
    workspace_column(),
    # What it was sent to: a trigger's id.
    Column("source", String, nullable=False),
    Column("template_id", String),
    Column("verified", Boolean, nullable=False),
    Column("outcome", String, nullable=False),
    Column("reason", String),
    Column("run_id", String),
    Column("event", String),
    Column("dedupe_key", String),
    Column("method", String, nullable=False),
    Column("size", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("headers", Packed(), nullable=False),
    Column("query", Packed(), nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index(None, "source", "verified", "id"),
    Index(None, "workspace_id", "template_id", "id"),
    Index(None, "workspace_id", "id"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)
