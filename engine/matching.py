"""`match`: a map of dotted paths to the values that a payload must have there."""

from collections.abc import Mapping

from .jsondata import Json, same


def matches(match: Mapping[str, Json], payload: Json) -> bool:
    return first_mismatch(match, payload) is None


def first_mismatch(match: Mapping[str, Json], payload: Json) -> str | None:
    """The first path that does not hold. A list means one of its items, and nothing is converted."""
    for path, wanted in match.items():
        found = _at(path, payload)
        if not any(same(found, option) for option in (wanted if isinstance(wanted, list) else [wanted])):
            return path
    return None


def _at(path: str, data: Json) -> Json:
    """What is absent counts as null."""
    while True:
        if isinstance(data, dict) and path in data:
            return data[path]
        key, dot, path = path.partition(".")
        if isinstance(data, dict) and key in data:
            data = data[key]
        elif isinstance(data, list) and key.isdecimal() and len(key) < 10 and int(key) < len(data):
            data = data[int(key)]
        else:
            return None
        if not dot:
            return data


def exact_paths(match: Mapping[str, Json]) -> list[str]:
    """The paths at which only one plain value will do."""
    return sorted(path for path, wanted in match.items() if not isinstance(wanted, list | dict))


def values_at(paths: list[str], data: Json) -> list[Json]:
    """For finding by an index: a match and a payload that fits it have the same JSON here, at its exact paths."""
    found = (_at(path, data) for path in paths)
    return [int(one) if type(one) is float and one.is_integer() else one for one in found]
