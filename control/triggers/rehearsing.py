"""Setting a trigger off in a dry run or a case."""

import time

from ...engine.definition import PipelineDefinition, PipelineTrigger
from ...engine.errors import Refused, suggestion
from ...engine.event_types import ENDINGS
from ...engine.firing import why_no_match, why_own_ending, why_unwanted_event
from ...engine.jsondata import Json
from ...engine.triggers import MANUAL, SCHEDULE, WEBHOOK, triggers_of
from ..times import iso


class Filtered(Refused):
    """The trigger does not want this payload."""


def rehearsed(
    definition: PipelineDefinition, event: str, given: dict[str, Json]
) -> tuple[PipelineTrigger, dict[str, Json]]:
    """The trigger for `event`, and `given` with what a real firing always has. Raises Filtered or Refused."""
    triggers = {MANUAL: PipelineTrigger(type="manual"), **triggers_of(definition)}
    if not (trigger := triggers.get(event)):
        remedy = suggestion(event, triggers) or f"It starts on: {', '.join(triggers)}."
        raise Refused(f"The pipeline has no trigger for '{event}'. {remedy}")
    if event == SCHEDULE:
        given = {"plannedAt": iso(time.time()), "triggerId": "simulated", **given}
    elif event == WEBHOOK and not trigger.catch:
        given = {"payload": {}, "headers": {}, "query": {}, "event": None, **given}
    reason = why_unwanted_event(trigger, given) or why_no_match(trigger, given, to_author=True)
    if event in ENDINGS and given.get("templateId") == definition.id:
        reason = reason or why_own_ending(trigger, given)
    if reason:
        raise Filtered(f"The trigger would start no run: {reason}")
    return trigger, given
