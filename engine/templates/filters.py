"""What expressions give, as JSON and as text; and jinja2's filters and tests.

Those are changed where they would speak Python, hide a missing value or outgrow the size limit.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from decimal import Decimal
from functools import wraps
from typing import Any

import msgspec
from jinja2 import Environment, Undefined, pass_environment
from jinja2.filters import FILTERS, make_attrgetter
from jinja2.tests import TESTS

from ..errors import TemplateError
from ..jsondata import Json, as_text, check_size, encode, normalise, number_text, parse

Function = Callable[..., Any]

_ON_TEXT = (
    *("capitalize", "e", "escape", "forceescape", "lower", "safe", "striptags", "title", "trim"),
    *("truncate", "upper", "urlize", "wordcount", "wordwrap"),
)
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
    if kind is list:
        return [plain(item) for item in value]
    if isinstance(present(value), str):
        check_size(len(value))
        return str(value)
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else text_of(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return [plain(item) for item in value]  # type: ignore[union-attr]
    if callable(value):
        raise TemplateError("it gives a function, not a value: add () to call it")
    if isinstance(value, complex):
        raise TemplateError("it gives no real number")
    return value if value is None or isinstance(value, int) else normalise(value)[0]


def text_of(value: Any) -> str:
    return as_text(plain(value))


def formatted(pattern: str, values: Any) -> str:
    """`pattern % values`."""
    for widths in _WIDTH.findall(pattern):
        if "*" in widths:
            raise TemplateError("a width in a format must be written as a number")
        check_size(max(int(width or 0) for width in widths))
    if isinstance(values, Mapping) and "%(" in pattern:
        return pattern % {key: spelt_as_json(item) for key, item in values.items()}
    return pattern % tuple(map(spelt_as_json, values if isinstance(values, tuple) else (values,)))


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
    return msgspec.json.format(encode(plain(value)), indent=indent).decode()


@pass_environment
def _join(environment: Environment, items: Iterable[Any], d: Any = "", attribute: str | None = None) -> str:
    separator, parts, size = text_of(d), [], 0
    for item in map(make_attrgetter(environment, attribute), items):
        parts.append(text_of(item))
        size += len(parts[-1]) + len(separator)
        check_size(size - len(separator))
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
    filters.update({name: _on(text_of, filters[name]) for name in _ON_TEXT})
    filters.update(
        center=_center,
        float=_number_or_fail(filters["float"]),
        format=_format,
        fromjson=_on(present, parse),
        indent=_indent,
        int=_number_or_fail(filters["int"]),
        items=_on(present, filters["items"]),
        join=_join,
        pprint=lambda value: _to_json(value, 2),
        replace=_replace,
        string=text_of,
        # Item by item, so that a long sum of lists can be interrupted.
        sum=_on(lambda items: (item for item in items), filters["sum"]),
        tojson=_to_json,
        urlencode=_on(_with_floats_spelt, filters["urlencode"]),
        xmlattr=_on(_with_floats_spelt, filters["xmlattr"]),
    )
    tests.update({name: _on(_no_format, tests[name]) for name in ("divisibleby", "even", "odd")})
    tests.update({name: _on(present, tests[name]) for name in TESTS if name not in ("defined", "undefined")})
