"""The four shapes of file in which a flow travels, and the fields that are worked out again at each save."""

import re
import unicodedata
from hashlib import sha256

from ....engine.errors import Location
from ....engine.jsondata import Json
from .catalogue import UNARY_OPERATORS, short_name
from .tokens import secrets_in
from .tree import CODE, CONDITION, LOOP, PIECE, PIECE_TRIGGER, ROUTER, FlowStep, FlowVersion, map_at, steps_of


def place_of_version(data: Json) -> Location | None:
    """Where a file keeps its flow; None if it is no Activepieces file."""
    if not isinstance(data, dict):
        return None
    if isinstance(data.get("flows"), list) and "steps" not in data:
        return ("flows", 0)
    for key in ("template", "version"):
        if "trigger" in map_at(data, key):
            return (key,)
    # A native file whose `triggers` is misspelt has `steps`, and a look-alike of a flow has `displayName` too.
    return () if "trigger" in data and ("steps" not in data or "displayName" in data) else None


def is_flow(data: Json) -> bool:
    return place_of_version(data) is not None


def version_in(data: Json) -> FlowVersion:
    """Empty if the wrapper holds none."""
    if (place := place_of_version(data)) == ("flows", 0):
        return map_at(next(iter(data["flows"]), None))
    return {} if place is None else map_at(data, *map(str, place))


def name_of(data: Json) -> str:
    names = (version_in(data).get("displayName"), data.get("name"))
    return next((name for name in names if isinstance(name, str) and name.strip()), "Untitled")


def id_of(data: Json) -> str:
    """The flow's external id, by which other flows call it; else its name in lower case, with hyphens."""
    for given in (map_at(data, "metadata").get("externalId"), data.get("externalId")):
        if isinstance(given, str) and re.fullmatch(r"\w[\w.-]{0,127}", given):
            return given
    name = name_of(data)
    words = re.findall(r"\w+", unicodedata.normalize("NFC", name).lower())
    return "-".join(words)[:128] or f"flow-{sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def pieces_of(version: FlowVersion) -> list[str]:
    pieces = (map_at(step, "settings").get("pieceName") for step in steps_of(version))
    return list(dict.fromkeys(piece for piece in pieces if isinstance(piece, str)))


def wrapped(data: Json) -> dict[str, Json]:
    """The same flow in a wrapper that Activepieces imports. One that it imports already is left as it is."""
    place, version = place_of_version(data), version_in(data)
    if place in (("flows", 0), ("template",)):
        return data if "name" in data else {"name": name_of(data), **data}
    others = {key: value for key, value in data.items() if key != "version"} if place else {}
    blank: dict[str, Json] = {"summary": "", "description": "", "tags": [], "blogUrl": "", "author": ""}
    return {
        "name": name_of(data),
        **blank,
        "categories": [],
        **others,
        "type": "SHARED",
        "status": "PUBLISHED",
        "metadata": {**map_at(others, "metadata"), "externalId": id_of(data)},
        "pieces": pieces_of(version),
        "flows": [version],
    }


def derive(version: FlowVersion) -> None:
    steps = list(steps_of(version))
    inputs = [(map_at(step, "settings").get("pieceName"), map_at(step, "settings", "input")) for step in steps]
    auths = (found for _, given in inputs for found in secrets_in(given.get("auth")))
    version["valid"] = all(step.get("valid") is not False or step.get("skip") is True for step in steps)
    version["connectionIds"] = list(dict.fromkeys(found.name for found in auths if found.kind == "connections"))
    version["agentIds"] = [
        given["agentId"] for piece, given in inputs if short_name(piece) == "ai" and given.get("agentId")
    ]


def is_complete(step: FlowStep) -> bool:
    """An edited step's `valid`. A piece's own rules are applied when it runs."""
    kind, settings = step.get("type"), map_at(step, "settings")
    if kind == CODE:
        return all(map_at(settings, "sourceCode").get(key) for key in ("code", "packageJson"))
    if kind == LOOP:
        return bool(settings.get("items"))
    if kind == ROUTER:
        return all(
            condition.get("firstValue") not in (None, "")
            and (condition.get("operator") in UNARY_OPERATORS or condition.get("secondValue") not in (None, ""))
            for branch in settings["branches"]
            if branch["branchType"] == CONDITION
            for group in branch["conditions"]
            for condition in group
        )
    named = "actionName" if kind == PIECE else "triggerName"
    return kind in (PIECE, PIECE_TRIGGER) and all(settings.get(key) for key in ("pieceName", "pieceVersion", named))
