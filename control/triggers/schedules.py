"""Which slots of a schedule have fired. The store decides that; Temporal's schedule only says when to look."""

import time

from sqlalchemy import Connection, select, update

from ...engine.repo_inputs import repo_input
from ...engine.triggers import latest_slot, slots_after
from ...store import templates
from ...store.database import insert
from ...store.tables.triggers import schedules
from ..services import Services
from ..times import iso
from .firing import Occurrence, Outcome, Verdict, fire, record
from .table import Trigger, table_of

MISSED_AFTER_SECONDS = 60
OVERDUE_SECONDS = 5
"""How long a slot waits for Temporal's tick before one is asked for."""


def start_afresh(connection: Connection, trigger: Trigger) -> None:
    """Slots count from now, so a schedule that was off, or has new times, has no backlog."""
    next_at = next(slots_after(trigger.spec, time.time()), None) if trigger.enabled else None
    changed = {"next_at": next_at, "rearm_at": 0, "check_at": 0}
    name = f"stepwell/{trigger.workspace}/{trigger.template_id[:64]}/{trigger.id}"
    row = {"trigger_id": trigger.id, "workspace_id": trigger.workspace, "name": name, "revision": 0, **changed}
    statement = insert(connection, schedules).values(row)
    revised = {**changed, "revision": schedules.c.revision + 1}
    connection.execute(statement.on_conflict_do_update(index_elements=schedules.primary_key, set_=revised))


def retire(connection: Connection, trigger_id: str) -> None:
    change = update(schedules).filter_by(trigger_id=trigger_id)
    connection.execute(change.values(next_at=None, rearm_at=0, check_at=0, revision=schedules.c.revision + 1))


def tick(connection: Connection, services: Services, trigger_id: str, now: float) -> Verdict | None:
    """Fires once for all the slots that are due. A tick that is repeated, or finds none, does nothing."""
    row = connection.execute(select(schedules).filter_by(trigger_id=trigger_id).with_for_update()).first()
    if row is None or row.next_at is None or row.next_at > now:
        return None
    trigger = table_of(connection, row.workspace_id).by_id[trigger_id]
    slot, next_at = latest_slot(trigger.spec, row.next_at, now), next(slots_after(trigger.spec, now), None)
    check_at = row.rearm_at if next_at is None else min(row.rearm_at, next_at + OVERDUE_SECONDS)
    connection.execute(update(schedules).filter_by(trigger_id=trigger_id).values(next_at=next_at, check_at=check_at))
    if trigger.spec.catch_up == "skip" and (slot > row.next_at or now - slot > MISSED_AFTER_SECONDS):
        reason = f"The slots from {iso(row.next_at)} to {iso(slot)} were missed, and `catchUp` is skip."
        record(connection, trigger, missed := Verdict(Outcome.MISSED, reason))
        return missed
    payload = {"plannedAt": iso(slot), "triggerId": trigger.id}
    verdicts = [
        fire(connection, services, trigger, Occurrence(payload | one))
        for one in _subjects(connection, services, trigger)
    ]
    return verdicts[0]


def _subjects(connection: Connection, services: Services, trigger: Trigger) -> list[dict[str, str]]:
    """A pipeline that needs a repository, and whose schedule names none, runs once for each that is registered."""
    template = templates.find(connection, trigger.workspace, trigger.template_id)
    wanted = repo_input(services.plans.read(connection, trigger.workspace, template.digest).definition)
    if not (template.enabled and wanted and wanted.required) or wanted.default or wanted.key in trigger.spec.input:
        return [{}]
    return [{wanted.key: repo_id} for repo_id in services.hooks.repo_ids(connection, trigger.workspace)] or [{}]
