"""How an imported pipeline starts: its inputs, its start steps and its triggers."""

from ...engine.definition import StepKind
from ...engine.jsondata import Json, as_text
from .outline import Outline, Part
from .vocabulary import TODAYS_KEYS
from .wire import Input, TriggerRow

_TYPES = ("text", "multiline", "number", "boolean", "select", "repo")
_SILENT_THERE = ("TicketCreated", "TicketStatusChanged")
_AT = ("config", "extras", "eventType")


def native_input(declared: Input) -> dict[str, Json]:
    kind = declared.type if declared.type in _TYPES and (declared.type != "select" or declared.options) else "text"
    is_blank = declared.default_value == "" and (declared.required or kind not in ("text", "multiline"))
    fields = {
        "key": declared.key,
        "type": kind,
        "required": declared.required,
        "default": None if is_blank else declared.default_value,
        "label": declared.label,
        "help": declared.help_text,
        "options": declared.options if kind == "select" else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def start_events(outline: Outline) -> dict[Part, str | None]:
    """The `event` of each start step. Of several for one event, the step called `trigger`, or else the first, runs."""
    starts = [part for part in outline.parts if part.kind is StepKind.TRIGGER]
    events: dict[Part, str | None] = {}
    first: dict[str | None, Part] = {}
    for part in sorted(starts, key=lambda part: part.id != "trigger"):
        events[part] = event = as_text(part.extras["eventType"]) if part.extras.get("eventType") else None
        if (other := first.setdefault(event, part)) is not part:
            events[part] = f"never:{part.id}"
            part.warn(
                _AT, f"no run starts here, since '{other.id}' takes the same runs.", "Give it its own `eventType`."
            )
    if len(starts) > 1 and None not in first:
        message = "a run whose event matches no start is refused here, where Control Center takes the first start."
        starts[0].warn(_AT, message, "Remove `eventType` from the start that should take such runs.")
    return events


def native_triggers(outline: Outline, events: dict[Part, str | None]) -> list[dict[str, Json]]:
    """The file's trigger rows. An export has none, so there each start's `eventType` gives one."""
    rows = outline.template.triggers
    if not rows:
        named = {event: part for part, event in events.items() if event and not event.startswith("never:")}
        starts_by_hand = len(events) < 2 or None in events.values() or "manual" in named
        rows = [TriggerRow.model_construct(event_type="manual")] if starts_by_hand else []
        remedy = "To set it, add its row to a `triggers` list at the top of the file."
        for event, part in named.items():
            if event == "schedule":
                part.warn(_AT, "the file does not hold its schedule, so none is installed.", remedy)
            elif event != "manual":
                part.warn(_AT, f"once published, it starts on every {event[:128]}: the file holds no filter.", remedy)
                rows.append(TriggerRow.model_construct(event_type=event))
    for row in rows:
        if row.event_type in _SILENT_THERE:
            outline.findings.error((), f"{row.event_type} never fires in Control Center, and does here.", "", "warning")
    if not outline.template.is_enabled:
        message = "The template is disabled: it starts no run, and each firing of a trigger is recorded as refused."
        outline.findings.error((), message, "Enable it with `stepwell templates enable`.", "warning")
    return [_trigger(row) for row in rows]


def _trigger(row: TriggerRow) -> dict[str, Json]:
    fields: dict[str, Json] = {"type": row.event_type}
    if row.event_type == "schedule":
        when = (row.cron_expression or "").strip()
        fields |= {"every": f"{when.removeprefix('every:')}s"} if when.startswith("every:") else {"cron": when}
        fields |= {"timezone": row.timezone or None, "catchUp": "skip" if row.catch_up_policy == "skip" else None}
    elif row.event_type == "webhook":
        fields["events"] = row.event_filters.get("events") or None
    elif row.event_type != "manual":
        match = {TODAYS_KEYS.get(key, key): value for key, value in row.match.items()}
        fields = {"type": "event", "event": row.event_type, "match": match}
    return {name: value for name, value in fields.items() if value is not None} | {"enabled": row.enabled}
