"""What has become of schedules' slots, and those that a backfill has yet to start.

They go by the pipeline, which has one schedule at most, so that removing it and adding it again forgets nothing.
"""

from typing import Literal, NamedTuple

from sqlalchemy import Column, PrimaryKeyConstraint, String

from . import Packed, table_of
from .access import Authors

Rerun = Literal["none", "failed", "all"]
"""Which slots a backfill runs although they have had a run."""


class Slot(NamedTuple):
    workspace_id: str
    template_id: str
    planned_at: float
    repo: str
    """Empty, unless the schedule runs once for each repository."""
    run_id: str
    """The first of its family. The row outlives it."""
    ending: str | None
    """The status of that run, or of its latest retry to end."""
    is_backfill: bool


slots = table_of(
    "slots",
    Slot,
    Column("run_id", String, nullable=False, index=True),
    PrimaryKeyConstraint("workspace_id", "template_id", "planned_at", "repo"),
)


class UnknownSlots(NamedTuple):
    """A stretch, both ends included, in which a slot may have run although it has no row."""

    workspace_id: str
    template_id: str
    first_at: float
    last_at: float


unknown_slots = table_of("unknown_slots", UnknownSlots, PrimaryKeyConstraint("workspace_id", "template_id"))


class WaitingSlot(NamedTuple):
    workspace_id: str
    template_id: str
    planned_at: float
    repo: str
    rerun: Rerun
    parallel: int
    started_by: str
    starters: Authors


waiting_slots = table_of(
    "waiting_slots",
    WaitingSlot,
    Column("rerun", String, nullable=False),
    Column("starters", Packed(Authors), nullable=False),
    PrimaryKeyConstraint("workspace_id", "template_id", "planned_at", "repo"),
)
