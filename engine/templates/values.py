"""What expressions give, as JSON and as text."""

from collections.abc import Iterator, Mapping, MappingView
from typing import Any

from jinja2 import Undefined

from ..errors import TemplateError
from ..jsondata import Json, as_text, check_size, normalise


def present(value: Any) -> Any:
    """The value, unless it is missing."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def plain(value: Any) -> Json:
    """What an expression gave, as JSON. Filters give generators and tuples, and may hide a missing value inside."""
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
