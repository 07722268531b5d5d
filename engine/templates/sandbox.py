"""jinja2's immutable sandbox, set up to speak JSON rather than Python."""

import re
from collections.abc import Mapping
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, Undefined, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from ..errors import TemplateError
from ..jsondata import as_text, check_size, encode, type_name
from . import filters
from .filters import plain, text_of

_LARGEST_POWER_BITS = 10_000
_NOT_MAPS = (list, str, int, float, bool, type(None))
_PADDING_METHODS = frozenset({"center", "ljust", "rjust", "zfill", "expandtabs"})
_FORMAT_SPEC = re.compile(r"\{[^{}:]*:([^{}]*)(\{?)")


class _Missing(ChainableUndefined, StrictUndefined):
    """An error on any use but a further lookup, so that `a.b.c | default(1)` guards the whole path."""

    __slots__ = ()


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%", "+"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Finds a method: `_Adjust` has turned every other `a.b` into a lookup."""
        if isinstance(obj, Mapping):
            raise TemplateError(f"a map has no {attribute}(): use a filter, such as `items`, `list` or `default`")
        if isinstance(obj, str) and attribute == "format":
            return self._format_method(obj)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, Mapping):
            # JSON keys are text, so a number finds its spelling: `_stepErrors.loop[2]`.
            key = as_text(argument) if isinstance(argument, int) and argument not in obj else argument
            if key in obj:
                return obj[key]
            why = getattr(obj, "why_missing", None)
            return self.undefined(hint=why(key) if why else f"the map has no key '{key}'")
        if type(obj) in _NOT_MAPS and isinstance(argument, str):
            return self.undefined(hint=f"'{argument}' is looked up in a {type_name(obj)} value, which has no keys")
        if isinstance(obj, list) and isinstance(argument, int) and not -len(obj) <= argument < len(obj):
            return self.undefined(hint=f"the list has {len(obj)} items, so none at {argument}")
        return super().getitem(obj, argument)

    def call(self, context: Context, function: Any, /, *given: Any, **named: Any) -> Any:
        if isinstance(text := getattr(function, "__self__", None), str):
            if function.__name__ in _PADDING_METHODS and given:
                check_size(given[0])
            elif function.__name__ == "replace":
                filters.check_replacement(text, *given)
        return super().call(context, function, *given, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%" and isinstance(left, str):
            return filters.formatted(left, right)
        if operator == "+" and isinstance(left, str | list) and isinstance(right, str | list):
            check_size(len(left) + len(right))
        elif operator == "*" and isinstance(left, int) and isinstance(right, int):
            filters.check_bits(left.bit_length() + right.bit_length())
        elif operator == "*":
            for sequence, count in ((left, right), (right, left)):
                if isinstance(sequence, str | list | tuple) and isinstance(count, int):
                    check_size(len(sequence if isinstance(sequence, str) else encode(plain(sequence))) * count)
        elif operator == "**" and isinstance(left, int) and (left.bit_length() - 1) * right > _LARGEST_POWER_BITS:
            raise TemplateError("the power has too many digits")
        return super().call_binop(context, operator, left, right)

    def _format_method(self, pattern: str) -> Any:
        for spec, nested in _FORMAT_SPEC.findall(pattern):
            if nested:
                raise TemplateError("a width in a format must be written as a number")
            check_size(max(map(int, re.findall("[0-9]+", spec)), default=0))
        method, spelt = super().getattr(pattern, "format"), filters.spelt_as_json
        return lambda *given, **named: method(*map(spelt, given), **{key: spelt(named[key]) for key in named})


class _Adjust(NodeTransformer):
    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        """`a if b`, with no `else`, gives empty text rather than a missing value."""
        node.expr2 = node.expr2 or nodes.Const("", lineno=node.lineno)
        return self.generic_visit(node)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """`~` would spell a list or a boolean as Python does, and has no limit on its size."""
        parts = nodes.List([self.visit(part) for part in node.nodes])
        return nodes.Filter(parts, "join", [], [], None, None).set_lineno(node.lineno)

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """`pr.title` is a key, and must not find a method where `pr` turns out to be text."""
        return nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), "load").set_lineno(node.lineno)

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        method = node.node
        self.generic_visit(node)
        if isinstance(method, nodes.Getattr) and isinstance(node.node, nodes.Getitem):
            node.node = nodes.Getattr(node.node.node, method.attr, "load", lineno=node.lineno)
        return node


def adjusted(tree: nodes.Template) -> nodes.Template:
    _Adjust().visit(tree)
    return tree


@pass_context
def _written(_: Context, value: Any) -> str:
    """As it takes the context, jinja2 works out no constant while it compiles, to keep in the compiled template."""
    return text_of(value)


SANDBOX = _Sandbox(undefined=_Missing, finalize=_written, keep_trailing_newline=True, optimized=False, cache_size=0)
SANDBOX.globals = {name: SANDBOX.globals[name] for name in ("range", "dict", "namespace")}
filters.install(SANDBOX)
