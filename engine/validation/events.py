"""Warnings for an event that nothing sends, and for a `match` that no payload meets. Anyone may emit any event."""

import re
from collections.abc import Collection

from ..definition import PipelineDefinition, PipelineTrigger
from ..errors import Location
from ..event_types import EVENT_TYPES, RUN_COMPLETED, RUN_FAILED
from ..jsondata import Json, type_name
from ..templates.analysis import is_template
from ..triggers import WEBHOOK_KEYS
from .findings import Findings
from .wording import described, listed

_NAMES_AN_EVENT = ("flow.waitForEvent", "event.emit")
_ABOUT_A_RUN = re.compile(
    r"(pipeline|run|pipelinerun)(failed|failure|error(ed)?|completed|succe(ss|eded)|finished|ended|started|cancell?ed)"
)
_KINDS = {"number": "a number", "boolean": "true or false"}


def warn_of_events(definition: PipelineDefinition, findings: Findings) -> None:
    for index, trigger in enumerate(definition.triggers or ()):
        at: Location = ("triggers", index)
        if trigger.type == "event":
            _check_event(trigger.event, trigger.match, at, findings)
        elif trigger.type == "webhook" and trigger.catch is None and not findings.is_unread((*at, "catch")):
            _check_webhook(trigger, at, findings)
    for at, step in definition.walk():
        _check_event(step.event, None, at, findings)
        if step.body_key in _NAMES_AN_EVENT:
            _check_event(step.settings.get("event"), step.settings.get("match"), (*at, "with"), findings)


def _check_event(event: Json, match: Json, at: Location, findings: Findings) -> None:
    if not isinstance(event, str) or is_template(event):
        return
    if event in EVENT_TYPES:
        for path, wanted in match.items() if isinstance(match, dict) else ():
            _check_path(event, path, wanted, (*at, "match", path), findings)
        return
    message = f"Stepwell sends no event {event[:128]!r}."
    if meant := findings.misspelt(event, EVENT_TYPES):
        findings.warn((*at, "event"), message, f"Did you mean '{meant}'?")
    elif _ABOUT_A_RUN.fullmatch(event.lower()):
        findings.warn((*at, "event"), message, f"Of a run it sends only {RUN_COMPLETED} and {RUN_FAILED}.")


def _check_path(event: str, path: str, wanted: Json, at: Location, findings: Findings) -> None:
    known = EVENT_TYPES[event]
    if path not in known.names:
        remedy = _meant(path.removeprefix("payload."), known.names, findings)
        findings.warn(at, f"{event} has no field {path[:128]!r}, so `match` finds nothing there.", remedy)
    elif (kind := known.fields.get(path)) in _KINDS:
        for option in wanted if isinstance(wanted, list) else [wanted]:
            if option is not None and type_name(option) != kind and not is_template(str(option)):
                message = f"The '{path}' of {event} is {_KINDS[kind]}, so it never equals {described(option)}."
                findings.warn(at, message, f"Write {_KINDS[kind]}, without quotes.")


def _meant(name: str, names: Collection[str], findings: Findings) -> str:
    return f"{findings.suggest(name, names)} Its fields are {listed(names, 'and')}.".lstrip()


def _check_webhook(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    for path in trigger.match:
        if path.partition(".")[0] not in WEBHOOK_KEYS:
            message = f"A delivery has only {listed(WEBHOOK_KEYS, 'and')}, so `match` finds nothing at {path[:128]!r}."
            inner = path[:128].removeprefix("body.")
            findings.warn((*at, "match", path), message, f"For a field of the body, write 'payload.{inner}'.")
