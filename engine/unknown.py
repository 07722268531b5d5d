"""Outputs that a simulation does not have, because the bodies that give them have side effects.

One stands as a reference to nothing, so the scheduler folds and passes it on as it does any stored value.
"""

from .definition import StateReducer, Step, StepKind
from .jsondata import Json
from .values import Element, Folded, Inline, Mapped, Stored, Value


def unknown_output(step: Step, source: str | None = None) -> Stored:
    """It passes for whatever the step's reducer takes."""
    is_summed = step.reducer is StateReducer.SUM and step.kind is not StepKind.FOR_EACH
    return Stored(source or step.id, 0, "number" if is_summed else "map")


def one_unknown_item(source: str) -> Stored:
    return Stored(source, 0, "list", length=1)


def source_of_unknown(value: Value) -> str | None:
    """A step whose output is missing from this value, if any is."""
    match value:
        case Inline():
            return None
        case Stored():
            return value.key
        case Element():
            return value.of.key
    parts = value.entries.values() if isinstance(value, Mapped) else (part for _, part in value.parts)
    return next(filter(None, map(source_of_unknown, parts)), None)


def shown(value: Value | None) -> Json:
    """The data, with a remark wherever a part of it is unknown."""
    if value is None or isinstance(value, Inline):
        return value and value.data
    if isinstance(value, Mapped):
        return {key: shown(entry) for key, entry in value.entries.items()}
    if isinstance(value, Folded) and value.type == "list":
        parts = ((reducer, shown(part)) for reducer, part in value.parts)
        lists = (data if isinstance(data, list) and how is not StateReducer.APPEND else [data] for how, data in parts)
        return [item for items in lists for item in items]
    return f"<unknown: from step '{source_of_unknown(value)}'>"
