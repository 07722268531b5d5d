"""Trigger rows: made from a published definition, and then switched and rotated by people."""

import secrets
import time

from sqlalchemy import Connection, delete, select, update

from ...engine.definition import PipelineDefinition, PipelineTrigger
from ...engine.errors import Conflict, NotFound
from ...engine.jsondata import encode
from ...engine.triggers import SCHEDULE, TRIGGERS_CHANGED, WEBHOOK, triggers_of
from ...store.database import serialise
from ...store.tables.triggers import triggers
from ..events import emit_own
from ..hub import Hub
from . import schedules
from .subscriptions import PIECE, new_token, rotate_address
from .table import Trigger, restamp, table_of, trigger_of


def reconcile_triggers(connection: Connection, hub: Hub, workspace: str, definition: PipelineDefinition) -> None:
    """Makes a template's rows those of this definition. A row that stays keeps its switch and its token."""
    serialise(connection, "triggers", workspace)
    place = {"workspace_id": workspace, "template_id": definition.id}
    had = {row.event: row for row in connection.execute(select(triggers).filter_by(**place))}
    changed = False
    for event, spec in triggers_of(definition).items():
        spelt, old = spec.model_dump(mode="json", exclude_defaults=True), had.pop(event, None)
        if old is None:
            row = {"id": secrets.token_hex(8), "event": event, "enabled": spec.enabled, "created_at": time.time()}
            token = new_token(hub) if event == WEBHOOK else {}
            statement = triggers.insert().values(**place, **row, **token, spec=spelt)
            new = connection.execute(statement.returning(triggers)).one()
        # Compared as JSON, since to Python `true` equals 1.
        elif encode(old.spec) != encode(spelt):
            new = connection.execute(update(triggers).filter_by(id=old.id).values(spec=spelt).returning(triggers)).one()
        else:
            continue
        changed = True
        if event == SCHEDULE and (old is None or _timing(trigger_of(old).spec) != _timing(spec)):
            schedules.start_afresh(connection, trigger_of(new))
    for old in had.values():
        connection.execute(delete(triggers).filter_by(id=old.id))
        if old.event == SCHEDULE:
            schedules.retire(connection, old.id)
    if changed or had:
        _announce(connection, hub, workspace, definition.id)


def find_trigger(connection: Connection, workspace: str, trigger_id: str) -> Trigger:
    if trigger := table_of(connection, workspace).by_id.get(trigger_id):
        return trigger
    raise NotFound(f"There is no trigger '{trigger_id}'.")


def switch_trigger(connection: Connection, hub: Hub, workspace: str, trigger_id: str, enabled: bool) -> Trigger:
    serialise(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if trigger.enabled != enabled:
        trigger = _change(connection, hub, trigger, {"enabled": enabled})
        if trigger.event == SCHEDULE:
            schedules.start_afresh(connection, trigger)
    return trigger


def rotate_token(connection: Connection, hub: Hub, workspace: str, trigger_id: str) -> Trigger:
    """The old token stops working at once."""
    serialise(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if trigger.event == PIECE:
        rotate_address(connection, hub, trigger.id)
        return trigger
    if trigger.event != WEBHOOK:
        raise Conflict(f"Only a webhook has a token, and this trigger's type is {trigger.spec.type}.")
    return _change(connection, hub, trigger, new_token(hub))


def _change(connection: Connection, hub: Hub, trigger: Trigger, values: dict[str, object]) -> Trigger:
    row = connection.execute(update(triggers).filter_by(id=trigger.id).values(values).returning(triggers)).one()
    _announce(connection, hub, trigger.workspace, trigger.template_id)
    return trigger_of(row)


def _timing(spec: PipelineTrigger) -> tuple[str | None, ...]:
    return spec.cron, spec.every, spec.timezone


def _announce(connection: Connection, hub: Hub, workspace: str, template_id: str) -> None:
    restamp(connection, workspace)
    emit_own(connection, hub, workspace, TRIGGERS_CHANGED, {"templateId": template_id})
