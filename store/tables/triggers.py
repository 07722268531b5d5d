"""Triggers, events, and the record of what set each trigger off."""

from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Double, Index, Integer, PrimaryKeyConstraint, String, Table

from ...engine.jsondata import Json
from . import Packed, Serial, metadata, table_of, workspace_column
from .access import Authors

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
    Column("senders", Packed(Authors)),
    Index(None, "workspace_id", "event", "dedupe_key", unique=True),
    Index(None, "workspace_id", "event", "created_at"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)


class TriggerRow(NamedTuple):
    id: str
    workspace_id: str
    template_id: str
    event: str
    """The topic that it listens for, or else its type."""
    enabled: bool
    spec: Json
    token_digest: str | None
    sealed_token: bytes | None
    created_at: float


triggers = table_of(
    "triggers",
    TriggerRow,
    Column("id", String, primary_key=True),
    # As the published version spells it.
    Column("spec", Packed(), nullable=False),
    Column("token_digest", String, unique=True),
    Index(None, "workspace_id", "template_id", "event", unique=True),
)


class Stamp(NamedTuple):
    workspace_id: str
    stamp: str
    announced: bool


# A new random stamp for each change to a workspace's triggers, by which a process knows that its copy is current.
trigger_stamps = table_of("trigger_stamps", Stamp, PrimaryKeyConstraint("workspace_id"))


class ScheduleRow(NamedTuple):
    trigger_id: str
    workspace_id: str
    name: str
    revision: int
    next_at: float | None
    """The first slot that has not been dealt with. None while it is switched off."""
    rearm_at: float
    """When Temporal needs to be told more; 0 after a change."""
    check_at: float
    backlog: int
    """How many of its queued runs a pause or a backfill has piled up."""


# A row outlives its trigger until Temporal's schedule has gone too.
schedules = table_of(
    "schedules",
    ScheduleRow,
    Column("backlog", Integer, nullable=False, server_default="0"),
    PrimaryKeyConstraint("trigger_id"),
    Index(None, "check_at"),
)


class FiringRow(NamedTuple):
    id: int
    workspace_id: str
    trigger_id: str | None
    """None for something that arrived and could not be read as an event."""
    template_id: str | None
    event: str
    outcome: str
    reason: str | None
    run_id: str | None
    held_key: str | None
    """On a firing that started a run, what a later one is compared by. `store.triggers` marks some others with it."""
    event_id: int | None
    delivery_id: int | None
    created_at: float


firings = table_of(
    "firings",
    FiringRow,
    Column("id", Serial, primary_key=True),
    Column("run_id", String, index=True),
    Column("event_id", BigInteger),
    Column("delivery_id", BigInteger),
    Index(None, "trigger_id", "held_key", "id"),
    Index(None, "workspace_id", "trigger_id", "id"),
    Index(None, "workspace_id", "id"),
    Index(None, "workspace_id", "template_id", "id"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)


class DeliveryRow(NamedTuple):
    id: int
    workspace_id: str
    source: str
    """What it was sent to: a trigger's id."""
    template_id: str | None
    verified: bool
    outcome: str
    reason: str | None
    run_id: str | None
    event: str | None
    dedupe_key: str | None
    method: str
    size: int
    created_at: float
    headers: dict[str, str]
    query: dict[str, Json]
    body: bytes


class DeliverySummary(NamedTuple):
    """A `DeliveryRow` without the request itself."""

    id: int
    workspace_id: str
    source: str
    template_id: str | None
    verified: bool
    outcome: str
    reason: str | None
    run_id: str | None
    event: str | None
    dedupe_key: str | None
    method: str
    size: int
    created_at: float


deliveries = table_of(
    "deliveries",
    DeliveryRow,
    Column("id", Serial, primary_key=True),
    Column("headers", Packed(), nullable=False),
    Column("query", Packed(), nullable=False),
    Index(None, "source", "verified", "id"),
    Index(None, "workspace_id", "template_id", "id"),
    Index(None, "workspace_id", "id"),
    Index(None, "workspace_id", "created_at"),
    sqlite_autoincrement=True,
)
