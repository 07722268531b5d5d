"""Trigger rows: made from a published definition, and then switched and rotated by people."""

import shlex
from collections.abc import Callable, Iterator

from sqlalchemy import Connection

from ...engine.definition import PipelineDefinition, PipelineTrigger
from ...engine.errors import Conflict, Fault, NotFound
from ...engine.jsondata import encode
from ...engine.triggers import MANUAL, TRIGGERS_CHANGED, triggers_of
from ...store import pipelines, triggers
from ...store.database import advisory_lock
from ..access.tokens import new_webhook_token
from ..events.emitting import emit_own
from ..services import Services
from ..triggers import firing
from ..triggers.subscribing import SubscribingTrigger
from ..triggers.table import Trigger, trigger_by_id, trigger_of

SetsSwitch = Callable[[PipelineTrigger, PipelineTrigger], bool]
"""Whether a trigger's switch is set to its `enabled`, given the trigger in the old version and in the new."""


def reconcile_triggers(
    connection: Connection,
    services: Services,
    workspace: str,
    definition: PipelineDefinition,
    sets_switch: SetsSwitch,
    *,
    adds_off: bool = False,
) -> list[Fault]:
    """Makes a pipeline's rows those of this definition. A row that stays keeps its token.

    With `adds_off`, a new trigger that would start runs by itself begins off, whatever the definition says.

    Gives a warning for each switch that is not as the author of the file would expect.
    """
    advisory_lock(connection, "triggers", workspace)
    had = {row.event: row for row in triggers.in_workspace(connection, workspace, template_id=definition.id)}
    changed = False
    notes: list[Fault] = []
    for event, spec in triggers_of(definition).items():
        spelt, old = spec.model_dump(mode="json", exclude_defaults=True), had.pop(event, None)
        if old is None:
            place = {"workspace_id": workspace, "template_id": definition.id, "event": event}
            token = new_webhook_token(services.vault) if spec.has_token else {}
            enabled = spec.enabled and (event == MANUAL or not adds_off)
            new = triggers.add(connection, **place, **token, enabled=enabled, spec=spelt)
        else:
            was = trigger_of(old)
            enabled = spec.enabled if sets_switch(was.spec, spec) else was.enabled
            notes += _notes_on_switch(was, spec, enabled)
            # Compared as JSON, since to Python `true` equals 1.
            if encode(old.spec) == encode(spelt):
                continue
            new = triggers.change(connection, old.id, spec=spelt, enabled=enabled)
        changed = True
        firing.follow(connection, trigger_of(old) if old else None, trigger_of(new))
    for old in had.values():
        triggers.remove(connection, old.id)
        triggers.retire_schedule(connection, old.id)
    if changed or had:
        _announce(connection, services, workspace, definition.id)
    return notes


def put_triggers_away(connection: Connection, services: Services, workspace: str, template_id: str) -> None:
    advisory_lock(connection, "triggers", workspace)
    for row in triggers.in_workspace(connection, workspace, template_id=template_id):
        pipelines.keep_trigger(connection, row)
        triggers.remove(connection, row.id)
        triggers.retire_schedule(connection, row.id)
    _announce(connection, services, workspace, template_id)


def bring_triggers_back(connection: Connection, services: Services, workspace: str, template_id: str) -> None:
    """With their switches and tokens. A webhook's id keeps its deliveries replayable, and its duplicates known."""
    advisory_lock(connection, "triggers", workspace)
    for kept in pipelines.take_kept_triggers(connection, workspace, template_id):
        row = triggers.add(connection, **{name: value for name, value in kept._asdict().items() if name != "id"})
        # Not the others' ids: what went by them, such as a schedule in Temporal, may be being removed just now.
        if kept.token_digest:
            row = triggers.change(connection, row.id, id=kept.id)
        firing.follow(connection, None, trigger_of(row))
    _announce(connection, services, workspace, template_id)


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
    if trigger := trigger_by_id(connection, workspace, trigger_id):
        return trigger
    raise NotFound(f"There is no trigger '{trigger_id}'.")


def switch_trigger(
    connection: Connection, services: Services, workspace: str, trigger_id: str, enabled: bool
) -> Trigger:
    advisory_lock(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if trigger.enabled == enabled:
        return trigger
    switched = _change(connection, services, trigger, {"enabled": enabled})
    firing.follow(connection, trigger, switched)
    return switched


def rotate_token(connection: Connection, services: Services, workspace: str, trigger_id: str) -> Trigger:
    """The old token stops working at once."""
    advisory_lock(connection, "triggers", workspace)
    trigger = find_trigger(connection, workspace, trigger_id)
    if isinstance(trigger.spec, SubscribingTrigger):
        trigger.spec.rotate(connection, services, trigger.id)
        return trigger
    if not trigger.spec.has_token:
        raise Conflict(f"Only a webhook has a token, and this trigger's type is {trigger.spec.type}.")
    return _change(connection, services, trigger, new_webhook_token(services.vault))


def _change(connection: Connection, services: Services, trigger: Trigger, values: dict[str, object]) -> Trigger:
    row = triggers.change(connection, trigger.id, **values)
    _announce(connection, services, trigger.workspace, trigger.template_id)
    return trigger_of(row)


def _announce(connection: Connection, services: Services, workspace: str, template_id: str) -> None:
    triggers.restamp(connection, workspace)
    emit_own(connection, services, workspace, TRIGGERS_CHANGED, {"templateId": template_id})
