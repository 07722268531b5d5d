"""What `RunOverdue` and `TriggerFailed` are worked out from. It outlives the runs and firings that it tells of."""

from typing import NamedTuple

from sqlalchemy import Index, PrimaryKeyConstraint

from . import table_of


class Silence(NamedTuple):
    """How long a pipeline has gone without a success."""

    workspace_id: str
    template_id: str
    last_success_at: float | None
    digest: str | None
    """The version that `expected_every` was read from. None while the pipeline is disabled."""
    expected_every: float | None
    expected_since: float | None
    announced_at: float | None


silences = table_of("silences", Silence, PrimaryKeyConstraint("workspace_id", "template_id"))


class TriggerFailure(NamedTuple):
    """The latest failures in a row of one trigger, with one outcome."""

    workspace_id: str
    source: str
    """A trigger's id, or what stands in for one."""
    outcome: str
    template_id: str | None
    event: str
    reason: str
    failures: int
    is_over: bool
    """It has worked since."""
    first_at: float
    last_at: float
    announce_at: float | None
    announced_at: float | None


trigger_failures = table_of(
    "trigger_failures",
    TriggerFailure,
    PrimaryKeyConstraint("workspace_id", "source", "outcome"),
    Index(None, "announce_at"),
)
