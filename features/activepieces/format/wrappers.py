"""The four shapes of file in which a flow travels."""

import re
import unicodedata
from hashlib import sha256

from ....engine.errors import Location
from ....engine.jsondata import Json
from .tree import FlowVersion, map_at, steps_of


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
