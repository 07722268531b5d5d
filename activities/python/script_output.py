"""What a script's `main` returns, as JSON, with nothing rounded or dropped. It needs only the standard library."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...engine.limits import JSON_DEPTH, MB, VALUE_BYTES

_AS_TEXT = ("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "pathlib.PurePath", "ipaddress._IPAddressBase")
_REMEDIES = {
    "bytes": "Decode it, or write it to a file",
    "DataFrame": "Return its `to_dict('records')`",
}


class NotJson(Exception):
    pass


def encoded(output: Any) -> str:
    text = json.dumps(_plain(output, []), separators=(",", ":"), ensure_ascii=False)
    if len(text) > VALUE_BYTES:
        raise NotJson(f"it is larger than the limit of {VALUE_BYTES // MB} MB for one value. Write it to a file")
    return text


def _plain(value: Any, path: list[Any]) -> Any:
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None or (kind is float and value - value == 0):
        return value
    if len(path) > JSON_DEPTH:
        raise NotJson(f"it holds itself, or is nested deeper than the limit of {JSON_DEPTH} levels")
    if kind is list or kind is tuple:
        items = []
        path.append(0)
        for path[-1], item in enumerate(value):
            items.append(_plain(item, path))
        path.pop()
        return items
    if kind is dict:
        fields = {}
        path.append("")
        for path[-1], item in value.items():
            key = path[-1] if type(path[-1]) is str else _key(path)
            if key in fields:
                raise NotJson(f"{_place(path[:-1])} has two keys that are both {key!r} as text")
            fields[key] = _plain(item, path)
        path.pop()
        return fields
    return _plain(_converted(value, path), path)


def _key(path: list[Any]) -> str:
    key = _plain(path[-1], path[:-1])
    if isinstance(key, list | dict):
        raise NotJson(f"{_place(path[:-1])} has the key {path[-1]!r:.100}, and a key must be text or a number")
    return key if isinstance(key, str) else json.dumps(key)


def _converted(value: Any, path: list[Any]) -> Any:
    """One step nearer to JSON."""
    if _is(value, "enum.Enum"):
        return value.value
    if isinstance(value, float) and value - value != 0:
        raise NotJson(f"{_place(path)} is {value}, which JSON cannot express. Use None")
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if _is(value, *_AS_TEXT):
        return format(value, "f") if _is(value, "decimal.Decimal") and abs(value.adjusted()) < 100 else str(value)
    if _is(value, "datetime.date", "datetime.time"):
        # pandas' missing time is a date that does not equal itself.
        return value.isoformat().replace("+00:00", "Z") if value == value else None
    if _is(value, "datetime.timedelta"):
        whole, size = abs(value).days * 86_400 + abs(value).seconds, abs(value)
        seconds = f"{whole}.{size.microseconds:06}".rstrip("0").rstrip(".")
        return f"{'-' if size != value else ''}PT{seconds}S"
    if _is(value, "numpy.ndarray", "numpy.generic"):
        # As Python's own, times would become counts of nanoseconds, and a long double has no like.
        if value.dtype.kind not in "Mm" and value.dtype.char not in "gG":
            return value.tolist()
        return list(value) if value.ndim else None if value != value else str(value)
    if _is(value, "pydantic.main.BaseModel"):
        return value.model_dump() if hasattr(value, "model_dump") else value.dict()
    if hasattr(type(value), "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    is_view = isinstance(value, Iterable) and type(value).__name__.startswith("dict_")
    if is_view or isinstance(value, list | tuple | range | Iterator) or _is(value, "collections.deque"):
        return list(value)
    name = type(value).__name__
    raise NotJson(f"{_place(path)} is of the type {name}. {_REMEDIES.get(name, 'Make it text, a list or a dict')}")


def _is(value: Any, *kinds: str) -> bool:
    """Without importing anything: no value is of a class whose module is not loaded."""
    for kind in kinds:
        module, _, name = kind.rpartition(".")
        if (found := getattr(sys.modules.get(module), name, None)) and isinstance(value, found):
            return True
    return False


def _place(path: list[Any]) -> str:
    return "output" + "".join(f"[{part!r:.100}]" for part in path)
