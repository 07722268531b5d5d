"""What a trigger must have for it ever to fire as its author meant."""

from contextlib import suppress
from zoneinfo import ZoneInfo, available_timezones

from ..cron import cron_problem, overlong_step
from ..definition import PipelineDefinition, PipelineTrigger
from ..durations import parse_duration
from ..errors import Location, Refused, TemplateError
from ..event_types import EVENT_TYPES
from ..inputs import check_values
from ..pieces import package_of, pinned
from ..repo_inputs import repo_input
from ..templates.analysis import needs_of, templates_in
from ..triggers import OWN_TYPES, SCHEDULE_KEYS
from .findings import Findings
from .settings import template_fault
from .wording import spelt

_FIELDS_BY_TYPE = {
    "manual": (),
    "webhook": ("events", "match", "auth", "secret", "catch"),
    "event": ("event", "match"),
    "schedule": ("cron", "every", "timezone", "catchUp"),
    "piece": ("piece", "version", "trigger", "props", "connection", "every", "match"),
}
_PIECE_REMEDY = "`stepwell pieces show NAME` gives a piece's version and triggers."


def check_triggers(definition: PipelineDefinition, findings: Findings) -> None:
    seen = set()
    declared = {"workspace_id", *(one.key for one in definition.inputs)}
    for index, trigger in enumerate(definition.triggers or ()):
        at = ("triggers", index)
        _check_input_templates(trigger, declared, at, findings)
        if findings.is_unread((*at, "type")):
            continue
        given = trigger.model_dump(exclude_defaults=True, exclude={"type", "enabled", "input"})
        for key in given:
            if key not in _FIELDS_BY_TYPE[trigger.type]:
                types = " or ".join(kind for kind, keys in _FIELDS_BY_TYPE.items() if key in keys)
                remedy = f"Remove it, or make the trigger's type {types}."
                findings.error((*at, key), f"A trigger of type {trigger.type} has no `{key}`.", remedy)
        _check_values(trigger, at, findings)
        if trigger.type == "schedule":
            _check_schedule(trigger, at, findings)
            _check_scheduled_input(definition, trigger, at, findings)
        if trigger.type == "piece":
            _check_piece(trigger, at, findings)
        event = trigger.event if trigger.type == "event" else None
        if trigger.type == "event" and event is None:
            findings.error((*at, "event"), "An event trigger needs `event`.", "Name it, as in `event: PrMerged`.")
        elif (trigger.type, event) in seen:
            which = f"trigger for the event '{event}'" if event else f"{trigger.type} trigger"
            findings.error(at, f"There is already a {which}.", "Merge the two, or move one to another pipeline.")
        seen.add((trigger.type, event))


def _check_values(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    if trigger.type == "event" and trigger.event in OWN_TYPES:
        message = f"'{trigger.event}' is a type of trigger, and no event can have that name."
        findings.error((*at, "event"), message, f"Write `type: {trigger.event}`, or name another topic.")
    if trigger.type == "webhook" and trigger.secret is not None and trigger.auth == "none":
        findings.error((*at, "secret"), "With `auth: none` the `secret` is never checked.", "Remove one of them.")
    if trigger.type == "webhook" and trigger.events == []:
        findings.error((*at, "events"), "`events` is empty.", "Name the events, or remove it to take them all.")
    if trigger.type == "schedule" and trigger.every and parse_duration(trigger.every) % 1:
        findings.error((*at, "every"), "A schedule's `every` must be whole seconds.", "Write 1s or more.")


def _check_piece(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    for key, read in (("piece", package_of), ("version", pinned), ("trigger", str)):
        if (given := getattr(trigger, key)) is None:
            if not findings.is_unread((*at, key)):
                findings.error(at, f"A piece trigger needs `{key}`.", _PIECE_REMEDY)
            continue
        try:
            read(given)
        except ValueError as error:
            findings.error((*at, key), f"{error}.", _PIECE_REMEDY)


def _check_input_templates(trigger: PipelineTrigger, declared: set[str], at: Location, findings: Findings) -> None:
    fields = EVENT_TYPES[trigger.event].names if trigger.event in EVENT_TYPES else ()
    for place, source in templates_in(trigger.input, ("input",)):
        try:
            if "secrets" in needs_of(source).names:
                message = f"A trigger's {spelt(place)} names `secrets`, and a run's input is kept in the clear."
                findings.error((*at, *place), message, "Name the secret in the step that needs it.")
            for name in sorted(needs_of(source).names - needs_of(source).guarded - declared - {*fields}):
                if meant := findings.misspelt(name, fields):
                    message = f"A trigger's {spelt(place)} uses '{name}', which {trigger.event} does not have."
                    findings.warn((*at, *place), message, f"Did you mean '{meant}'?")
        except TemplateError as error:
            message, remedy = template_fault(place, error)
            findings.error((*at, *place), f"A trigger: {message}", remedy)


def _check_schedule(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    is_known = not findings.is_unread((*at, "cron")) and not findings.is_unread((*at, "every"))
    if is_known and (trigger.cron is None) == (trigger.every is None):
        remedy = 'Set one, as in `cron: "0 3 * * *"` or `every: 10m`.'
        findings.error(at, "A schedule needs exactly one of `cron` and `every`.", remedy)
    if trigger.cron is not None and (problem := cron_problem(trigger.cron)):
        findings.error((*at, "cron"), f"{trigger.cron[:128]!r} is not a cron expression: {problem[0]}.", problem[1])
    elif interval := overlong_step(trigger.cron or ""):
        message = f"A step in `cron` begins anew with each hour, day or month, so this does not fire every {interval}."
        findings.warn((*at, "cron"), message, f"In place of `cron`, write `every: {interval}`.")
    if trigger.timezone is not None:
        try:
            ZoneInfo(trigger.timezone)
        except (KeyError, ValueError, OSError):
            remedy = findings.suggest(trigger.timezone, available_timezones()) or "Use a name such as Europe/Madrid."
            findings.error((*at, "timezone"), f"There is no time zone {trigger.timezone[:128]!r}.", remedy)


def _check_scheduled_input(
    definition: PipelineDefinition, trigger: PipelineTrigger, at: Location, findings: Findings
) -> None:
    """All that a schedule gives is in the file, so a run that would be refused at every firing shows now."""
    if not trigger.enabled or findings.is_damaged(at) or findings.is_damaged(("inputs",)):
        return
    defaults = {one.key for one in definition.inputs if one.default is not None}
    if (repo := repo_input(definition)) and repo.required:
        # Unless the trigger names one, it runs for each registered repository.
        defaults.add(repo.key)
    known = {"input", "payload", "workspace_id", "secrets", *SCHEDULE_KEYS, *defaults}
    rendered: set[str | int] = {*SCHEDULE_KEYS}
    for place, source in templates_in(trigger.input):
        rendered.add(place[0])
        with suppress(TemplateError):
            for name in sorted(needs_of(source).names - needs_of(source).guarded - known):
                message = f"The schedule's {spelt(('input', *place))} uses '{name}', which a schedule does not have."
                findings.error((*at, "input", *place), message, "It has plannedAt, triggerId and the inputs' defaults.")
    for declared in definition.inputs:
        if declared.key in rendered or (declared.key in defaults and declared.key not in trigger.input):
            continue
        try:
            check_values([declared], {key: trigger.input[key] for key in [declared.key] if key in trigger.input})
        except Refused as error:
            remedy = "Give it a value under the trigger's `input`, or a default."
            findings.error((*at, "input", declared.key), f"The schedule could start no run. {error}", remedy)
