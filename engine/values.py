"""Values as the scheduler holds them: small ones whole, large ones by reference.

Users' data only ever sits in `Inline.data`, so nothing that a step outputs can pass for a reference.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from msgspec import Struct

from .definition import StateReducer
from .errors import StepError
from .jsondata import Json, encode, type_name
from .limits import INLINE_BYTES


class Message(Struct, rename="camel", omit_defaults=True, tag_field="kind"):
    """Base of the tagged kinds of value."""


class Data(Struct, rename="camel", omit_defaults=True):
    """Base of what is written to history or to the store. Add fields with defaults; never rename or remove one."""


class Inline(Message, tag="inline"):
    data: Json
    size: int


class Stored(Message, tag="stored"):
    key: str
    size: int
    type: str
    length: int = 0
    """Of a list."""


class Element(Message, tag="element"):
    """One item of a stored list."""

    of: Stored
    index: int


class Folded(Message, tag="folded"):
    """A fold that touches a reference, and so is worked out by whoever reads it."""

    parts: list[tuple[StateReducer, "Value"]]
    size: int
    type: str


class Mapped(Message, tag="mapped"):
    """A map with a reference among its values."""

    entries: dict[str, "Value"]
    size: int


Value: TypeAlias = Inline | Stored | Element | Folded | Mapped

NULL = Inline(None, 4)


def inline(data: Json) -> Inline:
    return Inline(data, len(encode(data)))


def is_small(value: Value) -> bool:
    return type(value) is Inline and value.size <= INLINE_BYTES


def size_of(value: Value) -> int:
    """About as many bytes as its JSON."""
    return value.of.size // value.of.length if isinstance(value, Element) else value.size


def type_of(value: Value) -> str:
    if isinstance(value, Inline):
        return type_name(value.data)
    return value.type if isinstance(value, Stored | Folded) else "map" if isinstance(value, Mapped) else "item"


def length_of(items: Value) -> int:
    assert isinstance(items, Inline | Stored)
    return len(items.data) if isinstance(items, Inline) else items.length


def item_of(items: Value, index: int) -> Value:
    assert isinstance(items, Inline | Stored)
    return inline(items.data[index]) if isinstance(items, Inline) else Element(items, index)


def keys_in(value: Value) -> Iterable[str]:
    assert isinstance(value, Inline | Mapped)
    return value.entries if isinstance(value, Mapped) else value.data


def entry_of(value: Value, key: str) -> Value | None:
    assert isinstance(value, Inline | Mapped)
    if isinstance(value, Mapped):
        return value.entries.get(key)
    return inline(value.data[key]) if key in value.data else None


def map_of(entries: Mapping[str, Value]) -> Value:
    size = 2 + sum(len(key) + 4 + size_of(value) for key, value in entries.items())
    whole = {key: value.data for key, value in entries.items() if isinstance(value, Inline)}
    return Inline(whole, size) if len(whole) == len(entries) else Mapped(dict(entries), size)


def list_of(items: Iterable[Value], after: Iterable[Value] = ()) -> Value:
    """`items` as a list, following the items of the lists in `after`."""
    parts = [(StateReducer.MERGE_LISTS, chunk) for chunk in (Inline([], 2), *after)]
    return fold_of([*parts, *((StateReducer.APPEND, item) for item in items)])


def fold_of(parts: list[tuple[StateReducer, Value]]) -> Value:
    """Folds now if every part is at hand, else later. The caller has checked the parts' types."""
    if len(parts) == 1 and parts[0][0] is StateReducer.OVERRIDE:
        return parts[0][1]
    if isinstance(parts[0][1], Folded) and parts[0][0] is StateReducer.OVERRIDE:
        parts = [*parts[0][1].parts, *parts[1:]]
    size = sum(size_of(value) + 1 for _, value in parts)
    whole = [(reducer, value.data) for reducer, value in parts if isinstance(value, Inline)]
    if len(whole) < len(parts):
        return Folded(parts, size, type_after(*parts[-1]))
    data = _reduce(whole)
    return Inline(data, size) if isinstance(data, list | dict) else inline(data)


def type_after(reducer: StateReducer, value: Value) -> str:
    """The type of a key once this value is folded into it."""
    return "list" if reducer in (StateReducer.APPEND, StateReducer.MERGE_LISTS) else type_of(value)


def resolve(value: Value, load: Callable[[Stored], Json]) -> Json:
    """The data itself. It is shared with other readers, so it must not be changed."""
    match value:
        case Inline():
            return value.data
        case Stored():
            return load(value)
        case Element():
            return load(value.of)[value.index]
        case Mapped():
            return {key: resolve(entry, load) for key, entry in value.entries.items()}
        case Folded():
            return _reduce([(reducer, resolve(part, load)) for reducer, part in value.parts])


def _reduce(parts: list[tuple[StateReducer, Json]]) -> Json:
    result: Json = None
    # The parts are shared, so a list or map is copied once, and then grown in place.
    started = owned = False
    for reducer, data in parts:
        if reducer is StateReducer.OVERRIDE:
            result, owned = data, False
        elif reducer is StateReducer.SUM:
            result = _add(result, data) if started else data
        elif reducer is StateReducer.MERGE_MAPS:
            result, owned = result if owned else dict(result or {}), True
            result.update(data)
        else:
            if not isinstance(result, list):
                result = [result] if started else []
            elif not owned:
                result = list(result)
            owned = True
            result.extend(data if reducer is StateReducer.MERGE_LISTS and isinstance(data, list) else (data,))
        started = True
    return result


def _add(left: float, right: float) -> float:
    try:
        total = left + right
    except OverflowError:
        total = math.inf
    if isinstance(total, float) and math.isinf(total):
        raise StepError("a sum is too large for a number", retry=False)
    return total
