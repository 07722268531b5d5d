"""Comparing and rewriting JSON, at every depth."""

from collections.abc import Callable

from .jsondata import Json, type_name


def same(one: Json, other: Json) -> bool:
    """Unlike ==, it does not take true for 1."""
    if type_name(one) != type_name(other):
        return False
    if isinstance(one, dict):
        return bool(one.keys() == other.keys()) and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other)


def with_texts(data: Json, change: Callable[[str], Json]) -> Json:
    """A copy in which every string among the values has been changed. Keys stay as they are."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {key: with_texts(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [with_texts(item, change) for item in data]
    return data
