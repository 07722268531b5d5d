"""Setting a trigger off in a dry run or a case."""

import time

from ...engine.definition import PipelineDefinition, PipelineTrigger
from ...engine.durations import iso
from ...engine.errors import Refused, suggestion
from ...engine.event_types import ENDINGS
from ...engine.jsondata import Json
from ...engine.triggers import MANUAL, EventTrigger, ManualTrigger, triggers_of


class Filtered(Refused):
    """The trigger does not want this payload."""


def rehearsed(
    definition: PipelineDefinition, event: str, given: dict[str, Json]
) -> tuple[PipelineTrigger, dict[str, Json]]:
    """The trigger for `event`, and `given` with what a real firing always has. Raises Filtered or Refused."""
    triggers = {MANUAL: ManualTrigger(type="manual"), **triggers_of(definition)}
    if not (trigger := triggers.get(event)):
        remedy = suggestion(event, triggers) or f"It starts on: {', '.join(triggers)}."
        raise Refused(f"The pipeline has no trigger for '{event}'. {remedy}")
    given = trigger.simulated(given, iso(time.time()))
    reason = trigger.why_no_match(given, to_author=True)
    if event in ENDINGS and given.get("templateId") == definition.id and isinstance(trigger, EventTrigger):
        reason = reason or trigger.why_own_ending(given)
    if reason:
        raise Filtered(f"The trigger would start no run: {reason}")
    return trigger, given
