"""YAML reads a bare 3.10 as 3.1, and 0755 as 755. Where a pipeline takes text, they stay as they were typed."""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from ..engine.bodies import PipelineBodyRegistry
from ..engine.definition import PipelineDefinition
from ..engine.errors import Location
from ..engine.jsondata import Json

_SENT_AS_TEXT = ("env", "headers", "query")
"""Settings of built-in bodies that take any value, and pass on its text."""


def restore_spellings(data: Json, spellings: Mapping[Location, str], registry: PipelineBodyRegistry) -> None:
    """Changes `data` in place."""
    for place, spelling in spellings.items():
        # A file of the wrong shape, or a body whose parameters make no model, is for validation to report.
        with suppress(Exception):
            holder = reduce(getitem, place[:-1], data)
            if type(holder[place[-1]]) in (int, float) and _is_text(data, place, registry):
                holder[place[-1]] = spelling


def _is_text(data: Json, place: Location, registry: PipelineBodyRegistry) -> bool:
    match place:
        case ("inputs", index, "default") | ("inputs", index, "options", _):
            return _is_text_input(data["inputs"][index])
        case ("triggers", _, "input", key):
            return any(declared["key"] == key and _is_text_input(declared) for declared in data["inputs"])
        case ("steps" | "finally", *_) if "with" in place:
            at = place.index("with")
            body = registry[reduce(getitem, place[:at], data)["bodyKey"]]
            setting = place[at + 1 :]
            return (body.built_in and setting[0] in _SENT_AS_TEXT) or _takes_text(body.settings_model, setting)
    return _takes_text(PipelineDefinition, place)


def _is_text_input(declared: dict[str, Json]) -> bool:
    return declared.get("type") not in ("number", "boolean", "json")


def _takes_text(annotation: Any, place: Location) -> bool:
    """Whether that place in a value of this type holds text, and never a number."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _takes_text(parts[0], place)
    if origin in (Union, UnionType):
        return all(_takes_text(part, place) for part in parts if part is not NoneType)
    if not place:
        return annotation is str
    if origin in (list, dict):
        return _takes_text(parts[-1], place[1:])
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = (field for name, field in annotation.model_fields.items() if (field.alias or name) == place[0])
        return any(_takes_text(field.annotation, place[1:]) for field in fields)
    return False
