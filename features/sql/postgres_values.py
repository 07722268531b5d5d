"""Between JSON and the text in which Postgres takes and gives a value of each type.

Python's own types would lose some: a date before the year 1, `infinity`, 24:00, or the months of an interval.
"""

import base64
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import msgspec

from ...engine.jsondata import Json, as_text, encode
from .sessions import number_or_name


class Codec(NamedTuple):
    read: Callable[[bytes], Json]
    write: Callable[[Json], bytes]
    """May raise ValueError. Neither is given a null."""


def _text(value: Json) -> bytes:
    if b"\0" in (text := as_text(value).encode()):
        raise ValueError("holds a NUL character, which Postgres cannot keep in text")
    return text


def _whole(value: Json) -> bytes:
    return _text(int(value) if type(value) is float and value.is_integer() else value)


def _with_all_digits(text: str) -> float | str:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else text


def _moment(text: bytes) -> str:
    moment = text.decode().replace(" ", "T", 1)
    return f"{moment}:00" if moment[-3] in "+-" else moment


def _bytes_in(value: Json) -> bytes:
    try:
        return b"\\x" + base64.b64decode("".join(value.split()), validate=True).hex().encode()
    except (AttributeError, ValueError):
        raise ValueError("goes into bytes, so it must be base64") from None


def _bytes_out(text: bytes) -> str:
    return base64.b64encode(bytes.fromhex(text[2:].decode())).decode()


TEXT = Codec(bytes.decode, _text)
_JSON = Codec(msgspec.json.Decoder(float_hook=_with_all_digits).decode, encode)
BY_NAME = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), Codec(int, _whole)),
    **dict.fromkeys(("float4", "float8"), Codec(lambda text: number_or_name(float(text)), _text)),
    **dict.fromkeys(("timestamp", "timestamptz", "timetz"), Codec(_moment, _text)),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "numeric", "date", "time", "uuid", "interval"), TEXT),
    "bool": Codec(b"t".__eq__, _text),
    "bytea": Codec(_bytes_out, _bytes_in),
    "json": _JSON,
    "jsonb": _JSON,
}

_IN_AN_ARRAY = re.compile(rb'[{}]|"(?:[^"\\]|\\.)*+"|[^{},"]+', re.DOTALL)
_ESCAPED = re.compile(rb"\\(.)", re.DOTALL)


def array_of(item: Codec) -> Codec:
    return Codec(partial(_array_out, item), partial(_array_in, item))


def _array_out(item: Codec, text: bytes) -> Json:
    lists: list[list[Json]] = [[]]
    # Before the first brace stand its bounds, if they do not begin at 1.
    for token in _IN_AN_ARRAY.findall(text, text.index(b"{")):
        if token == b"{":
            lists.append([])
        elif token == b"}":
            inner = lists.pop()
            lists[-1].append(inner)
        elif token.startswith(b'"'):
            lists[-1].append(item.read(_ESCAPED.sub(rb"\1", token[1:-1])))
        else:
            lists[-1].append(None if token == b"NULL" else item.read(token))
    return lists[0][0]


def _array_in(item: Codec, value: Json) -> bytes:
    def element(one: Json) -> bytes:
        if one is None:
            return b"NULL"
        if isinstance(one, list) and item is not _JSON:
            return _array_in(item, one)
        return b'"%b"' % item.write(one).replace(b"\\", b"\\\\").replace(b'"', b'\\"')

    if not isinstance(value, list):
        raise ValueError("goes into an array, so it must be a list")
    return b"{%b}" % b",".join(map(element, value))
