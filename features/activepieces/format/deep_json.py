"""JSON without recursion. Each step of a flow is nested in the one before it, which is too deep for `json`."""

import json
import math
import re
from collections.abc import Iterator

from ....engine.jsondata import Json
from ....engine.limits import JSON_DEPTH, PIPELINE_STEPS

FLOW_DEPTH = 2 * PIPELINE_STEPS + JSON_DEPTH
"""A step in a branch is two levels below the one that holds it."""

_SPACE = re.compile(r"[ \t\r\n]*+")
_SCALARS = json.JSONDecoder()


def loads(text: str) -> Json:
    """Raises json.JSONDecodeError."""
    top: list[Json] = []
    open_containers: list[Json] = [top]
    at = _skip(text, 0)
    while True:
        container = open_containers[-1]
        if isinstance(container, dict):
            key, at = _key(text, at, container)
        if (opener := text[at : at + 1]) in ("{", "["):
            value: Json = {} if opener == "{" else []
            at += 1
        else:
            value, at = _scalar(text, at)
        if isinstance(container, dict):
            container[key] = value
        else:
            container.append(value)
        at = _skip(text, at)
        if opener in ("{", "["):
            if len(open_containers) > FLOW_DEPTH:
                raise json.JSONDecodeError(
                    f"It is nested deeper than a flow's limit of {FLOW_DEPTH:,} levels", text, at
                )
            open_containers.append(value)
            if not text.startswith(_closer(value), at):
                continue
        while len(open_containers) > 1 and text.startswith(_closer(open_containers[-1]), at):
            open_containers.pop()
            at = _skip(text, at + 1)
        if len(open_containers) == 1:
            if at < len(text):
                raise json.JSONDecodeError("Extra data", text, at)
            return top[0]
        if not text.startswith(",", at):
            raise json.JSONDecodeError("Expecting ',' delimiter", text, at)
        at = _skip(text, at + 1)


def dumps(data: Json) -> bytes:
    """A file's bytes, indented to a depth of `JSON_DEPTH`. Further down, the spaces would grow quadratically."""
    parts: list[str] = []
    open_containers: list[tuple[Iterator[tuple[str | None, Json]], str]] = [(iter([(None, data)]), "")]
    is_first = True
    while open_containers:
        depth = len(open_containers) - 1
        entry = next(open_containers[-1][0], None)
        if entry is None:
            parts += (_margin(depth - 1) if depth <= JSON_DEPTH else "", open_containers.pop()[1])
            is_first = False
            continue
        key, value = entry
        parts += ("" if is_first else ",", _margin(depth) if 0 < depth <= JSON_DEPTH else "")
        if key is not None:
            parts += (json.dumps(key, ensure_ascii=False), ": ")
        if is_first := bool(value) and isinstance(value, dict | list):
            parts.append("{" if isinstance(value, dict) else "[")
            entries = iter(value.items()) if isinstance(value, dict) else ((None, item) for item in value)
            open_containers.append((entries, _closer(value)))
        else:
            parts.append(json.dumps(value, ensure_ascii=False))
    return "".join(parts).encode(errors="backslashreplace")


def copied(data: Json) -> Json:
    top = [data]
    shallow: list[Json] = [top]
    while shallow:
        container = shallow.pop()
        for key, item in container.items() if isinstance(container, dict) else enumerate(container):
            if isinstance(item, dict | list):
                container[key] = item.copy()
                shallow.append(container[key])
    return top[0]


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _closer(container: Json) -> str:
    return "}" if isinstance(container, dict) else "]"


def _margin(depth: int) -> str:
    return "\n" + "  " * depth


def _key(text: str, at: int, container: dict[str, Json]) -> tuple[str, int]:
    if not text.startswith('"', at):
        raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, at)
    key, end = _scalar(text, at)
    if key in container:
        raise json.JSONDecodeError(f"The key {key[:128]!r} is repeated", text, at)
    if not text.startswith(":", end := _skip(text, end)):
        raise json.JSONDecodeError("Expecting ':' delimiter", text, end)
    return key, _skip(text, end + 1)


def _scalar(text: str, at: int) -> tuple[Json, int]:
    try:
        value, end = _SCALARS.raw_decode(text, at)
    except json.JSONDecodeError:
        raise
    except ValueError:
        value, end = math.inf, at
    if isinstance(value, float) and not math.isfinite(value):
        raise json.JSONDecodeError("A number is not one that JSON can hold", text, at)
    return value, end
