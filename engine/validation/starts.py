"""How a run starts: the pipeline's inputs and triggers."""

from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from ..definition import PipelineDefinition, PipelineTrigger
from ..errors import Location, TemplateError
from ..inputs import converted
from ..templates.analysis import needs_of, templates_in
from .findings import Findings
from .piece_triggers import check_piece_trigger
from .settings import template_fault
from .triggers import check_trigger_fields
from .wording import spelt

_FIELDS_BY_TYPE = {
    "manual": (),
    "webhook": ("events", "match", "auth", "secret", "catch"),
    "event": ("event", "match"),
    "schedule": ("cron", "every", "timezone", "catchUp"),
    "piece": ("piece", "version", "trigger", "props", "connection", "every", "match"),
}
_CRON_REMEDY = 'Write minute, hour, day of month, month and weekday, as in "0 3 * * *".'


def check_inputs(definition: PipelineDefinition, findings: Findings) -> None:
    keys = set()
    for index, declared in enumerate(definition.inputs):
        at, name = ("inputs", index), f"Input {declared.key!r}"
        if declared.key in keys:
            findings.error((*at, "key"), f"{name} is declared twice.", "Keep one of them.")
        keys.add(declared.key)
        if findings.is_unread((*at, "type")) or findings.is_unread((*at, "options")):
            continue
        if declared.type == "select" and not declared.options:
            findings.error(at, f"{name} is a select with no `options`.", "List them, as in `options: [dev, prod]`.")
        elif declared.type != "select" and declared.options is not None:
            findings.error((*at, "options"), f"{name} has `options`, but is no select.", "Set `type: select`.")
        elif declared.default is not None:
            try:
                converted(declared, declared.default)
            except ValueError as error:
                findings.error((*at, "default"), f"{name}: its `default` {error}.", "Change `default` or `type`.")


def check_triggers(definition: PipelineDefinition, findings: Findings) -> None:
    seen = set()
    for index, trigger in enumerate(definition.triggers or ()):
        at = ("triggers", index)
        _check_input_templates(trigger, at, findings)
        if findings.is_unread((*at, "type")):
            continue
        given = trigger.model_dump(exclude_defaults=True, exclude={"type", "enabled", "input"})
        for key in given:
            if key not in _FIELDS_BY_TYPE[trigger.type]:
                types = " or ".join(kind for kind, keys in _FIELDS_BY_TYPE.items() if key in keys)
                remedy = f"Remove it, or make the trigger's type {types}."
                findings.error((*at, key), f"A trigger of type {trigger.type} has no `{key}`.", remedy)
        check_trigger_fields(trigger, at, findings)
        if trigger.type == "schedule":
            _check_schedule(trigger, at, findings)
        if trigger.type == "piece":
            check_piece_trigger(trigger, at, findings)
        event = trigger.event if trigger.type == "event" else None
        if trigger.type == "event" and event is None:
            findings.error((*at, "event"), "An event trigger needs `event`.", "Name it, as in `event: PrMerged`.")
        elif (trigger.type, event) in seen:
            which = f"trigger for the event '{event}'" if event else f"{trigger.type} trigger"
            findings.error(at, f"There is already a {which}.", "Merge the two, or move one to another pipeline.")
        seen.add((trigger.type, event))


def _check_input_templates(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    for place, source in templates_in(trigger.input, ("input",)):
        try:
            if "secrets" in needs_of(source).names:
                message = f"A trigger's {spelt(place)} names `secrets`, and a run's input is kept in the clear."
                findings.error((*at, *place), message, "Name the secret in the step that needs it.")
        except TemplateError as error:
            message, remedy = template_fault(place, error)
            findings.error((*at, *place), f"A trigger: {message}", remedy)


def _check_schedule(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    is_known = not findings.is_unread((*at, "cron")) and not findings.is_unread((*at, "every"))
    if is_known and (trigger.cron is None) == (trigger.every is None):
        remedy = 'Set one, as in `cron: "0 3 * * *"` or `every: 10m`.'
        findings.error(at, "A schedule needs exactly one of `cron` and `every`.", remedy)
    if trigger.cron is not None and (cause := _cron_problem(trigger.cron)):
        findings.error((*at, "cron"), f"{trigger.cron[:128]!r} is not a cron expression: {cause}.", _CRON_REMEDY)
    if trigger.timezone is not None:
        try:
            ZoneInfo(trigger.timezone)
        except (KeyError, ValueError, OSError):
            remedy = findings.suggest(trigger.timezone, available_timezones()) or "Use a name such as Europe/Madrid."
            findings.error((*at, "timezone"), f"There is no time zone {trigger.timezone[:128]!r}.", remedy)


def _cron_problem(expression: str) -> str | None:
    from cronsim import CronSim, CronSimError

    # A sixth field is seconds to some tools and the year to others.
    if (count := len(expression.split())) != 5:
        return f"it needs 5 fields, and has {count}"
    try:
        CronSim(expression, datetime(2000, 1, 1))
    except (CronSimError, ValueError) as error:
        return str(error).lower()
    return None
