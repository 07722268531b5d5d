"""Reads JSON with `json`. Lines cost a second pass, which is made only for a file with a fault."""

import json
import math
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from ..engine.errors import Fault, InvalidPipeline
from ..engine.limits import JSON_DEPTH, MOST_FAULTS
from .outline import Outline, repeated_key, too_deep, unfit_number

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|\r\n?|[\n\[\]{}]|[^\s,:"\[\]{}]+')
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(text: str) -> Any:
    """Raises InvalidPipeline."""
    try:
        data = json.loads(text, object_pairs_hook=_map)
        _check(data, 1)
    except json.JSONDecodeError as error:
        raise InvalidPipeline([syntax_fault(error)]) from None
    except (ValueError, RecursionError) as error:
        faults = _scan(text)[1] or [Fault((), f"The file is not valid JSON: {error}.", line=1)]
        raise InvalidPipeline(faults) from None
    return data


def json_outline(text: str) -> Callable[[], Outline]:
    return cache(lambda: _scan(text)[0])


def _map(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    made = dict(pairs)
    if len(made) < len(pairs):
        raise ValueError("a key is repeated")
    return made


def _check(data: Any, depth: int) -> None:
    """Raises ValueError for what `json` lets through and the rest of Stepwell cannot hold."""
    if isinstance(data, dict | list):
        if depth > JSON_DEPTH:
            raise ValueError("it is nested too deeply")
        for item in (*data, *data.values()) if isinstance(data, dict) else data:
            _check(item, depth + 1)
    elif _SURROGATE.search(data) if isinstance(data, str) else isinstance(data, float) and not math.isfinite(data):
        raise ValueError("it holds a value that JSON cannot express")


def syntax_fault(error: json.JSONDecodeError) -> Fault:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 2]
    if rest.startswith(("//", "/*", "#")):
        remedy = "JSON has no comments: remove it."
    elif rest.startswith(",") or (before.endswith(",") and rest.startswith(("]", "}"))):
        remedy = "Remove the spare comma."
    elif rest.startswith("``"):
        remedy = "Remove the Markdown fence (```) around it."
    elif error.msg == "Extra data":
        remedy = "A file holds one document: remove what follows it."
    else:
        remedy = "Check the quotes, commas and brackets there."
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    message = f"The file is not valid JSON: {cause[0].lower()}{cause[1:]} at column {error.colno}."
    return Fault((), message, remedy, line=error.lineno)


def _scan(text: str) -> tuple[Outline, list[Fault]]:
    top: dict[str | int, Outline] = {}
    open_containers = [(top, False)]
    faults: list[Fault] = []
    key: str | None = None
    line = key_line = 1
    for match in _TOKEN.finditer(text):
        token = match[0]
        children, is_map = open_containers[-1]
        if len(faults) >= MOST_FAULTS:
            break
        if token[0] in "\r\n":
            line += 1
        elif token in ("]", "}"):
            open_containers.pop()
            if len(open_containers) <= 1:
                break
        elif is_map and key is None:
            key, key_line = str(_scalar(token, line, faults)), line
            if key in children:
                faults.append(repeated_key(key, line, children[key].line))
        else:
            inner: dict[str | int, Outline] = {}
            children[len(children) if key is None else key] = Outline(line if key is None else key_line, inner)
            key = None
            if token not in ("[", "{"):
                _scalar(token, line, faults)
            elif len(open_containers) > JSON_DEPTH:
                faults.append(too_deep(line))
                break
            else:
                open_containers.append((inner, token == "{"))
    return top[0], faults


def _scalar(token: str, line: int, faults: list[Fault]) -> Any:
    try:
        value = json.loads(token)
        _check(value, 0)
    except ValueError:
        if token.startswith('"'):
            remedy = "Write the character itself, or both halves of a \\ud83d\\ude80 pair."
            faults.append(Fault((), "The text holds a broken escape or half of a surrogate pair.", remedy, line=line))
        else:
            faults.append(unfit_number(token, line))
        return token
    return value
