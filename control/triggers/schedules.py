"""Which slots of a schedule have fired. The store decides that; Temporal's schedule only says when to look."""

import time

from sqlalchemy import Connection

from ...engine.durations import iso
from ...engine.inputs import repo_input
from ...engine.triggers import ScheduleTrigger
from ...store import pipelines, triggers
from ...store.versions import VersionCache
from ..hooks import Hooks
from ..services import Services
from .firing import Occurrence, Outcome, Verdict, fire, record
from .table import Trigger, triggers_in

MISSED_AFTER_SECONDS = 60
OVERDUE_SECONDS = 5
"""How long a slot waits for Temporal's tick before one is asked for."""


def follow(connection: Connection, old: Trigger | None, new: Trigger) -> None:
    """After a change, slots count from now: a schedule that was off, or has new times, has no backlog."""
    if not isinstance(new.spec, ScheduleTrigger):
        return
    if old and (old.enabled, old.spec_as(ScheduleTrigger).timing) == (new.enabled, new.spec.timing):
        return
    next_at = next(new.spec.slots_after(time.time()), None) if new.enabled else None
    name = f"stepwell/{new.workspace}/{new.template_id[:64]}/{new.id}"
    triggers.restart_schedule(connection, new.workspace, new.id, name, next_at)


def tick(connection: Connection, services: Services, trigger_id: str, now: float) -> Verdict | None:
    """Fires once for all the slots that are due. A tick that is repeated, or finds none, does nothing."""
    row = triggers.locked_schedule(connection, trigger_id)
    if row is None or row.next_at is None or row.next_at > now:
        return None
    trigger = triggers_in(connection, row.workspace_id).by_id[trigger_id]
    spec = trigger.spec_as(ScheduleTrigger)
    slot, next_at = spec.latest_slot(row.next_at, now), next(spec.slots_after(now), None)
    check_at = row.rearm_at if next_at is None else min(row.rearm_at, next_at + OVERDUE_SECONDS)
    triggers.change_schedule(connection, trigger_id, next_at=next_at, check_at=check_at)
    if spec.catch_up == "skip" and (slot > row.next_at or now - slot > MISSED_AFTER_SECONDS):
        reason = f"The slots from {iso(row.next_at)} to {iso(slot)} were missed, and `catchUp` is skip."
        record(connection, trigger, missed := Verdict(Outcome.MISSED, reason))
        return missed
    payload = {"plannedAt": iso(slot), "triggerId": trigger.id}
    verdicts = [
        fire(connection, services, trigger, Occurrence(payload | one))
        for one in _subjects(connection, services.cache, services.hooks, trigger)
    ]
    return verdicts[0]


def _subjects(connection: Connection, cache: VersionCache, hooks: Hooks, trigger: Trigger) -> list[dict[str, str]]:
    """A pipeline that needs a repository, and whose schedule names none, runs once for each that is registered."""
    pipeline = pipelines.find(connection, trigger.workspace, trigger.template_id)
    assert pipeline.digest
    wanted = repo_input(cache.read(connection, trigger.workspace, pipeline.digest).definition)
    if not (pipeline.enabled and wanted and wanted.required) or wanted.default or wanted.key in trigger.spec.input:
        return [{}]
    return [{wanted.key: repo_id} for repo_id in hooks.repo_ids(connection, trigger.workspace)] or [{}]
