"""What a trigger's fields must hold for it ever to fire as its author meant."""

from ..definition import PipelineTrigger
from ..durations import parse_duration
from ..errors import Location
from ..triggers import OWN_TYPES, secret_name
from .findings import Findings


def check_trigger_fields(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    if trigger.type == "event" and trigger.event in OWN_TYPES:
        message = f"'{trigger.event}' is a type of trigger, and no event can have that name."
        findings.error((*at, "event"), message, f"Write `type: {trigger.event}`, or name another topic.")
    if trigger.type == "webhook" and trigger.secret is not None:
        if secret_name(trigger.secret) is None:
            message = "A webhook's `secret` is the name of one of the workspace's secrets, not its value."
            findings.error((*at, "secret"), message, "Store it with `stepwell secrets set NAME`, and write the name.")
        if trigger.auth == "none":
            findings.error((*at, "secret"), "With `auth: none` the `secret` is never checked.", "Remove one of them.")
    if trigger.type == "webhook" and trigger.events == []:
        findings.error((*at, "events"), "`events` is empty.", "Name the events, or remove it to take them all.")
    if trigger.type == "schedule" and trigger.every and parse_duration(trigger.every) % 1:
        findings.error((*at, "every"), "A schedule's `every` must be whole seconds.", "Write 1s or more.")
