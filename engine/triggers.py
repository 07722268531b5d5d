"""What a trigger's fields mean: its event type, its secret and the slots of its schedule."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from .definition import PipelineDefinition, PipelineTrigger
from .durations import parse_duration

MANUAL, SCHEDULE, WEBHOOK = "manual", "schedule", "webhook"
OWN_TYPES = (MANUAL, SCHEDULE, WEBHOOK, "piece")
"""The event types of triggers that listen for no topic. No topic may have one as its name."""
SCHEDULE_KEYS = ("plannedAt", "triggerId")
"""The whole payload of a schedule."""
WEBHOOK_KEYS = ("payload", "headers", "query", "event")
"""The whole payload of a webhook that has no `catch`."""
TRIGGERS_CHANGED = "dag.triggers.changed"

_SECRET = re.compile(r"\s*(?:(\w[\w.-]*)|\{\{\s*secrets\.(\w+)\s*\}\})\s*")


def event_type(trigger: PipelineTrigger) -> str:
    return (trigger.event or "") if trigger.type == "event" else trigger.type


def triggers_of(definition: PipelineDefinition) -> dict[str, PipelineTrigger]:
    """By event type."""
    if definition.triggers is None:
        return {MANUAL: PipelineTrigger(type="manual")}
    return {event_type(trigger): trigger for trigger in definition.triggers if trigger.event not in OWN_TYPES}


def secret_name(secret: str) -> str | None:
    """A webhook's `secret` names one of the workspace's, as `NAME` or `{{ secrets.NAME }}`."""
    named = _SECRET.fullmatch(secret)
    return (named[1] or named[2]) if named else None


def interval_of(schedule: PipelineTrigger) -> int | None:
    return math.ceil(parse_duration(schedule.every)) if schedule.every else None


def slots_after(schedule: PipelineTrigger, after: float) -> Iterator[float]:
    """When it fires, in seconds since the epoch, from which intervals are counted too."""
    if interval := interval_of(schedule):
        yield from count((after // interval + 1) * interval, interval)
        return
    from cronsim import CronSim

    for moment in CronSim(schedule.cron or "", datetime.fromtimestamp(after, ZoneInfo(schedule.timezone or "UTC"))):
        # Around a clock change cronsim may give a time twice, or one that has passed.
        if moment.timestamp() > after:
            after = moment.timestamp()
            yield after


def latest_slot(schedule: PipelineTrigger, first: float, now: float) -> float:
    """The last slot up to `now`, of those from `first` on. It looks back from `now`, so a long gap costs little."""
    span = 60.0
    while True:
        start = max(first, now - span)
        slots = list(takewhile(lambda slot: slot <= now, slots_after(schedule, start)))
        if slots or start == first:
            return slots[-1] if slots else first
        span *= 2
