"""Trigger rows: made from a published definition, and then switched and rotated by people."""

import secrets
import shlex
import time
from collections.abc import Callable, Iterator

from sqlalchemy import Connection, delete, select, update

from ...engine.definition import PipelineDefinition, PipelineTrigger
from ...engine.errors import Conflict, Fault, NotFound
from ...engine.jsondata import encode
from ...engine.triggers import SCHEDULE, TRIGGERS_CHANGED, WEBHOOK, triggers_of
from ...features.activepieces.triggers.subscriptions import PIECE, new_token, rotate_address
from ...store.database import advisory_lock
from ...store.tables.triggers import triggers
from ..events.emitting import emit_own
from ..services import Services
from . import schedules
from .table import Trigger, restamp, table_of, trigger_of

SetsSwitch = Callable[[PipelineTrigger, PipelineTrigger], bool]
"""Whether a trigger's switch is set to its `enabled`, given the trigger in the old version and in the new."""


def reconcile_triggers(
    connection: Connection, services: Services, workspace: str, definition: PipelineDefinition, sets_switch: SetsSwitch
) -> list[Fault]:
    """Makes a template's rows those of this definition. A row that stays keeps its token.

    Gives a warning for each switch that is not as the author of the file would expect.
    """
    advisory_lock(connection, "triggers", workspace)
    place = {"workspace_id": workspace, "template_id": definition.id}
    had = {row.event: row for row in connection.execute(select(triggers).filter_by(**place))}
    changed = False
    notes: list[Fault] = []
    for event, spec in triggers_of(definition).items():
        spelt, old = spec.model_dump(mode="json", exclude_defaults=True), had.pop(event, None)
        if old is None:
            row = {"id": secrets.token_hex(8), "event": event, "enabled": spec.enabled, "created_at": time.time()}
            token = new_token(services) if event == WEBHOOK else {}
            statement = triggers.insert().values(**place, **row, **token, spec=spelt)
            new = connection.execute(statement.returning(triggers)).one()
        else:
            was = trigger_of(old)
            enabled = spec.enabled if sets_switch(was.spec, spec) else was.enabled
            notes += _notes_on_switch(was, spec, enabled)
            # Compared as JSON, since to Python `true` equals 1.
            if encode(old.spec) == encode(spelt):
                continue
            change = update(triggers).filter_by(id=old.id).values(spec=spelt, enabled=enabled)
            new = connection.execute(change.returning(triggers)).one()
        changed = True
        if event == SCHEDULE and (old is None or _timing(trigger_of(old)) != _timing(trigger_of(new))):
            schedules.start_afresh(connection, trigger_of(new))
    for old in had.values():
        connection.execute(delete(triggers).filter_by(id=old.id))
        if old.event == SCHEDULE:
            schedules.retire(connection, old.id)
    if changed or had:
        _announce(connection, services, workspace, definition.id)
    return notes


def _notes_on_switch(was: Trigger, spec: PipelineTrigger, enabled: bool) -> Iterator[Fault]:
    state, verb = ("on", "disable") if enabled else ("off", "enable")
    remedy = f"Use `stepwell triggers {verb} {was.template_id} {shlex.quote(was.event)}`."
    name = f"The trigger '{was.event}' of '{was.template_id}'"
    if enabled != spec.enabled:
        message = f"{name} stays {state}, as it was switched, whatever the file says."
        yield Fault(("triggers",), message, remedy, "warning")
    elif enabled != was.enabled and spec.enabled == was.spec.enabled:
        yield Fault(("triggers",), f"{name} has changed, and is now {state}, as the file says.", remedy, "warning")


def find_trigger(connection: Connection, workspace: str, trigger_id: str) -> Trigger:
    if trigger := table_of(connection, workspace).by_id.get(trigger_id):
        return trigger
    raise NotFound(f"There is no trigger '{trigger_id}'.")


def switch_trigger(
    connection: Connection, services: Services, workspace: str, trigger_id: str, enabled: bool
) -> Trigger:
    advisory_lock(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if trigger.enabled != enabled:
        trigger = _change(connection, services, trigger, {"enabled": enabled})
        if trigger.event == SCHEDULE:
            schedules.start_afresh(connection, trigger)
    return trigger


def rotate_token(connection: Connection, services: Services, workspace: str, trigger_id: str) -> Trigger:
    """The old token stops working at once."""
    advisory_lock(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if trigger.event == PIECE:
        rotate_address(connection, services, trigger.id)
        return trigger
    if trigger.event != WEBHOOK:
        raise Conflict(f"Only a webhook has a token, and this trigger's type is {trigger.spec.type}.")
    return _change(connection, services, trigger, new_token(services))


def _change(connection: Connection, services: Services, trigger: Trigger, values: dict[str, object]) -> Trigger:
    row = connection.execute(update(triggers).filter_by(id=trigger.id).values(values).returning(triggers)).one()
    _announce(connection, services, trigger.workspace, trigger.template_id)
    return trigger_of(row)


def _timing(trigger: Trigger) -> tuple[object, ...]:
    return trigger.enabled, trigger.spec.cron, trigger.spec.every, trigger.spec.timezone


def _announce(connection: Connection, services: Services, workspace: str, template_id: str) -> None:
    restamp(connection, workspace)
    emit_own(connection, services, workspace, TRIGGERS_CHANGED, {"templateId": template_id})
