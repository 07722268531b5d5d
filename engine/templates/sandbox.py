"""jinja2's immutable sandbox, set up to speak JSON rather than Python."""

from collections.abc import Iterable, Iterator, Mapping, MappingView
from typing import Any

import msgspec
from jinja2 import ChainableUndefined, StrictUndefined, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from ..errors import TemplateError, suggestion
from ..jsondata import Json, as_text, check_size, encode, normalise, parse, type_name

_LARGEST_POWER_BITS = 10_000


class _Missing(ChainableUndefined, StrictUndefined):
    """An error on any use but a further lookup, so that `a.b.c | default(1)` guards the whole path."""

    __slots__ = ()


def plain(value: Any) -> Json:
    """What an expression gave, as JSON. Filters give generators and tuples, and may hide a missing value inside."""
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else as_text(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return [plain(item) for item in value]  # type: ignore[union-attr]
    if callable(value):
        raise TemplateError("it gives a function, not a value: add () to call it")
    return value if value is None or isinstance(value, int) else normalise(value)[0]


def _text(value: Any) -> str:
    return as_text(plain(value))


def _to_json(value: Any, indent: int = 0) -> str:
    return msgspec.json.format(encode(plain(value)), indent=indent).decode()


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, Mapping):
            # JSON keys are text, so a number finds its spelling: `_stepErrors.loop[2]`.
            key = as_text(argument) if isinstance(argument, int) and argument not in obj else argument
            if key in obj:
                return obj[key]
            return self.undefined(hint=f"the map has no key '{key}'")
        if isinstance(obj, list) and isinstance(argument, int) and not -len(obj) <= argument < len(obj):
            return self.undefined(hint=f"the list has {len(obj)} items, so none at {argument}")
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "*":
            for sequence, count in ((left, right), (right, left)):
                if isinstance(sequence, str | list | tuple) and isinstance(count, int):
                    check_size(len(sequence if isinstance(sequence, str) else encode(plain(sequence))) * count)
        elif isinstance(left, int) and isinstance(right, int) and (left.bit_length() - 1) * right > _LARGEST_POWER_BITS:
            raise TemplateError("the power has too many digits")
        return super().call_binop(context, operator, left, right)


class _Adjust(NodeTransformer):
    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        """`a if b`, with no `else`, gives empty text rather than a missing value."""
        node.expr2 = node.expr2 or nodes.Const("", lineno=node.lineno)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Concat:
        """`~` would spell a list or a boolean as Python does."""
        parts = [nodes.Filter(self.visit(part), "string", [], [], None, None) for part in node.nodes]
        return nodes.Concat(parts).set_lineno(node.lineno)  # type: ignore[return-value]


def adjusted(tree: nodes.Template) -> nodes.Template:
    _Adjust().visit(tree)
    return tree


def _join(items: Iterable[Any], separator: str = "", attribute: str | None = None) -> str:
    return separator.join(_text(SANDBOX.getitem(item, attribute) if attribute else item) for item in items)


def _number_or_fail(convert: Any) -> Any:
    """jinja2's `int` and `float` answer 0 for text that is no number, which would pass for a result."""

    def to_number(value: Any, default: Any = None, *more: Any, **named: Any) -> Any:
        number = convert(value.strip() if isinstance(value, str) else value, default, *more, **named)
        if number is None:
            raise TemplateError(f"{type_name(value)} {_text(value)[:80]!r} is not a number")
        return number

    return to_number


def unknown_filter_remedy(name: str) -> str:
    return suggestion(name, [*SANDBOX.filters, *SANDBOX.tests])


SANDBOX = _Sandbox(undefined=_Missing, finalize=_text, keep_trailing_newline=True, optimized=False, cache_size=0)
SANDBOX.globals = {name: SANDBOX.globals[name] for name in ("range", "dict", "namespace")}
SANDBOX.filters.update(
    string=_text,
    tojson=_to_json,
    fromjson=parse,
    join=_join,
    int=_number_or_fail(SANDBOX.filters["int"]),
    float=_number_or_fail(SANDBOX.filters["float"]),
)
