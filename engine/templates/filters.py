"""What expressions give, as JSON and as text; and jinja2's filters and tests.

Those are changed where they would speak Python, hide a missing value or outgrow the size limit.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sized
from decimal import Decimal
from functools import wraps
from typing import Any

import msgspec
from jinja2 import Environment, Undefined, pass_environment, pass_eval_context
from jinja2.filters import FILTERS, make_attrgetter, sync_do_slice
from jinja2.tests import TESTS

from ..errors import TemplateError
from ..jsondata import Json, as_text, check_size, encode, normalise, number_text, parse, size_in_memory
from .memory import ITEM_BYTES, built, need

Function = Callable[..., Any]

_ON_TEXT = (
    *("capitalize", "e", "escape", "forceescape", "lower", "safe", "striptags", "title", "trim"),
    *("truncate", "upper", "urlize", "wordcount", "wordwrap"),
)
_BYTES_PER_ITEM = {
    **dict.fromkeys(("list", "slice", "batch"), 8),
    **dict.fromkeys(("dictsort", "groupby", "sort", "unique"), 2 * ITEM_BYTES),
}
"""What a filter takes while it works, for each item that it is given."""
_WORD_BY_WORD = ("striptags", "title", "urlize", "wordcount", "wordwrap")
_PLAIN_AS_IT_IS = frozenset((int, bool, type(None)))
_LARGEST_BITS = 100_000
"""Far more than can be written out. Arithmetic on a longer number is one slow call, which nothing can interrupt."""
_WIDTH = re.compile(r"%(?:\([^()]*\))?[-+ #0]*([1-9][0-9]*|\*)?(?:\.([0-9]+|\*))?")


def present(value: Any) -> Any:
    """The value, unless it is missing."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def plain(value: Any) -> Json:
    """What an expression gave, as JSON. Filters give generators and tuples, and may hide a missing value inside."""
    if (kind := type(value)) in _PLAIN_AS_IT_IS or (kind is float and math.isfinite(value)):
        return value
    return _Copy().of(value)


class _Copy:
    """A list may have the same item many times over, so a small one can stand for a huge value."""

    def __init__(self, *, may_be_missing: bool = False) -> None:
        self._may_be_missing = may_be_missing
        self._letters = self._items = 0
        self._look_at = 4096

    def of(self, value: Any) -> Json:
        self._items += 1
        if self._items > self._look_at:
            self._look_at += 4096
            need(self._items * ITEM_BYTES // 2)
        if (kind := type(value)) is list:
            return [self.of(item) for item in value]
        if kind is int:
            self._letters += value.bit_length() // 4
            check_size(self._letters)
        if kind in _PLAIN_AS_IT_IS or (kind is float and math.isfinite(value)):
            return value
        if self._may_be_missing and isinstance(value, Undefined | bytes):
            return value
        if isinstance(present(value), str):
            self._letters += len(value)
            check_size(self._letters)
            return str(value)
        if isinstance(value, Mapping):
            self._items += 4
            return {as_text(self.of(key)): self.of(item) for key, item in value.items()}
        if isinstance(value, list | tuple | range | Iterator | MappingView):
            return [self.of(item) for item in value]  # type: ignore[union-attr]
        return _other_as_json(value)


def _other_as_json(value: Any) -> Json:
    if callable(value):
        raise TemplateError("it gives a function, not a value: add () to call it")
    if isinstance(value, complex):
        raise TemplateError("it gives no real number")
    return value if value is None or isinstance(value, int) else normalise(value)[0]


def text_of(value: Any) -> str:
    return as_text(plain(value))


def formatted(pattern: str, values: Any) -> str:
    """`pattern % values`."""
    size = 0
    for widths in _WIDTH.findall(pattern):
        if "*" in widths:
            raise TemplateError("a width in a format must be written as a number")
        size += max(int(width or 0) for width in widths)
    check_size(size)
    if isinstance(values, Mapping) and "%(" in pattern:
        named = {key: spelt_as_json(item) for key, item in plain(values).items()}
        for key, item in named.items():
            size += pattern.count(f"%({key})") * len(str(item))
        check_size(size)
        return pattern % named
    return pattern % tuple(map(spelt_as_json, plain(values if isinstance(values, tuple) else (values,))))


class _Float(float):
    """Is written as in any other text, unless a format gives a precision or a notation."""

    def __repr__(self) -> str:
        return number_text(float(self))

    def __format__(self, spec: str) -> str:
        text = repr(self)
        if not spec:
            return text
        if "e" in text or text == repr(float(self)) or re.search(r"(\.[0-9]+|[a-zA-Z%])$", spec):
            return format(float(self), spec)
        return format(Decimal(text), f"{spec}f")


def spelt_as_json(value: Any) -> Any:
    """Numbers stay numbers, so that a format can round them."""
    return value if type(value) is int else _Float(value) if type(value) is float else text_of(value)


def _with_floats_spelt(value: Any) -> Any:
    """For filters that write out a value, a map or a list of pairs by themselves."""
    if isinstance(value, Mapping):
        return {key: _with_floats_spelt(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Iterator):
        return [_with_floats_spelt(item) for item in value]
    return _Float(value) if type(value) is float else value


def _to_write_out(value: Any) -> Any:
    return _with_floats_spelt(_Copy(may_be_missing=True).of(value))


def check_bits(bits: int) -> None:
    if bits > _LARGEST_BITS:
        raise TemplateError("the number has too many digits")


def _no_format(value: Any) -> Any:
    """For tests that use `%`, which would take text for a format of any width."""
    if isinstance(value, str):
        raise TemplateError("text is not a number: convert it with `int`")
    return value


def check_replacement(text: str, old: str, new: str, count: int = -1) -> None:
    times = text.count(old)
    check_size(len(text) + (len(new) - len(old)) * (times if count < 0 else min(times, count)))


def _on(convert: Function, function: Function) -> Function:
    """The filter or test, with its operand converted first."""
    position = 1 if hasattr(function, "jinja_pass_arg") else 0

    @wraps(function)
    def converted(*given: Any, **named: Any) -> Any:
        return function(*given[:position], convert(given[position]), *given[position + 1 :], **named)

    return converted


def _to_json(value: Any, indent: int = 0) -> str:
    if not 0 <= indent <= 16:
        raise TemplateError("the indent of tojson is from 0 to 16")
    data = plain(value)
    if indent:
        check_size(indent * _indents(data, 1))
    return msgspec.json.format(encode(data), indent=indent).decode()


def _indents(data: Json, depth: int) -> int:
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return sum(depth + _indents(item, depth + 1) for item in items)


def _from_json(text: Any) -> Json:
    need(size_in_memory(text.encode() if isinstance(present(text), str) else text))
    return parse(text)


@pass_environment
def _join(environment: Environment, items: Iterable[Any], d: Any = "", attribute: str | None = None) -> str:
    separator, parts, size = text_of(d), [], 0
    for item in map(make_attrgetter(environment, attribute), items):
        parts.append(text_of(item))
        size += len(parts[-1]) + len(separator)
        check_size(size - len(separator))
        if not len(parts) % 4096:
            need(len(parts) * ITEM_BYTES)
    return separator.join(parts)


def _replace(value: Any, old: Any, new: Any, count: int = -1) -> str:
    text, old, new = text_of(value), text_of(old), text_of(new)
    check_replacement(text, old, new, count)
    return text.replace(old, new, count)


def _format(pattern: Any, *values: Any, **named: Any) -> str:
    return formatted(text_of(pattern), named or values)


def _center(value: Any, width: int = 80) -> str:
    check_size(width)
    return text_of(value).center(width)


def _indent(value: Any, width: int | str = 4, *more: Any, **named: Any) -> Any:
    text = text_of(value)
    check_size((len(width) if isinstance(width, str) else width) * (text.count("\n") + 1))
    return FILTERS["indent"](text, width, *more, **named)


def _in_words(value: Any) -> str:
    text = text_of(value)
    need(len(text) * ITEM_BYTES // 4)
    return text


@pass_environment
def _wordwrap(environment: Environment, value: Any, *given: Any, wrapstring: Any = None, **named: Any) -> str:
    wrapstring = given[2] if len(given) > 2 else wrapstring
    lines = FILTERS["wordwrap"](environment, value, *given[:2], *["\n"][: len(given) > 2], *given[3:], **named)
    return _replace(lines, "\n", "\n" if wrapstring is None else wrapstring)


@pass_eval_context
def _urlize(context: Any, text: str, *given: Any, **named: Any) -> Any:
    """Its options are written into each link."""
    check_size(len(text.split()) * len(text_of([given, named])))
    return FILTERS["urlize"](context, text, *given, **named)


def _round(value: Any, precision: int = 0, method: str = "common") -> Any:
    check_bits(abs(precision))
    return FILTERS["round"](value, precision, method)


def _batch(value: Any, linecount: int, fill_with: Any = None) -> Iterator[Any]:
    need(0 if fill_with is None else 16 * linecount)
    return (built([one[:]], deep=False) for one in FILTERS["batch"](value, linecount, fill_with))


def _slice(value: Any, slices: int, fill_with: Any = None) -> Iterator[Any]:
    need(ITEM_BYTES * slices)
    yield from built([list(sync_do_slice(value, slices, fill_with))])


def _added_up(items: Iterable[Any]) -> Iterator[Any]:
    """Item by item, so that a long sum of lists can be interrupted."""
    length = 0
    for item in items:
        if isinstance(item, list | tuple):
            length += len(item)
            need(16 * length)
        yield item


@pass_environment
def _sum(environment: Environment, items: Iterable[Any], attribute: Any = None, start: Any = 0) -> Any:
    return sum(_added_up(map(make_attrgetter(environment, attribute), items)), start)


def _with_room(each: int) -> Function:
    def look(items: Any) -> Any:
        if isinstance(items, Iterator):
            return (need(each * count) or item for count, item in enumerate(items))  # type: ignore[func-returns-value]
        if isinstance(items, Sized):
            # Each letter past Latin-1 becomes an object of its own.
            is_wide = isinstance(items, str) and not items.isascii()
            need(len(items) * (each + ITEM_BYTES * is_wide))
        return items

    return look


def _counted(function: Function) -> Function:
    @wraps(function)
    def counted(*given: Any, **named: Any) -> Any:
        return built([function(*given, **named)])

    return counted


def _number_or_fail(convert: Any) -> Function:
    """jinja2's `int` and `float` answer 0 for text that is no number, which would pass for a result."""

    def to_number(value: Any, default: Any = None, *more: Any, **named: Any) -> Any:
        number = convert(value.strip() if isinstance(value, str) else value, default, *more, **named)
        if isinstance(number, float) and not math.isfinite(number):
            number = default
        if number is None:
            # Whole or not at all, since part of a secret would not be masked.
            shown = _to_json(value)
            raise TemplateError(f"{shown if len(shown) <= 80 else 'a long value'} is not a number")
        if isinstance(number, int):
            check_bits(number.bit_length())
        return number

    return to_number


def install(environment: Environment) -> None:
    filters: dict[str, Any] = environment.filters
    tests: dict[str, Any] = environment.tests
    filters.update(batch=_batch, round=_round, slice=_slice, sum=_sum, urlize=_urlize, wordwrap=_wordwrap)
    filters.update({name: _on(_in_words if name in _WORD_BY_WORD else text_of, filters[name]) for name in _ON_TEXT})
    filters.update({name: _on(_with_room(each), filters[name]) for name, each in _BYTES_PER_ITEM.items()})
    filters.update(
        center=_center,
        float=_number_or_fail(filters["float"]),
        format=_format,
        fromjson=_from_json,
        indent=_indent,
        int=_number_or_fail(filters["int"]),
        items=_on(present, filters["items"]),
        join=_join,
        pprint=lambda value: _to_json(value, 2),
        replace=_replace,
        string=text_of,
        tojson=_to_json,
        urlencode=_on(_to_write_out, filters["urlencode"]),
        xmlattr=_on(_to_write_out, filters["xmlattr"]),
    )
    filters.update({name: _counted(function) for name, function in filters.items()})
    tests.update({name: _on(_no_format, tests[name]) for name in ("divisibleby", "even", "odd")})
    tests.update({name: _on(present, tests[name]) for name in TESTS if name not in ("defined", "undefined")})
