"""A native template as a flow's expression, where the two mean the same."""

import json
from collections.abc import Mapping

from jinja2 import nodes

from ....engine.jsondata import Json
from ....engine.jsontrees import with_texts
from ....engine.templates.analysis import is_template, parse_template

_COMPARISONS = {"eq": "===", "ne": "!==", "gt": ">", "gteq": ">=", "lt": "<", "lteq": "<="}
_METHODS = {"upper": ".toUpperCase()", "lower": ".toLowerCase()", "trim": ".trim()"}


class Untranslatable(Exception):
    """Its message follows the step's name."""


def translated(data: Json, names: Mapping[str, str], *, is_url: bool = False) -> Json:
    """`names` gives the JavaScript for each name that a template may use."""
    return with_texts(data, lambda text: _text(text, names, is_url) if is_template(text) else text)


def _text(template: str, names: Mapping[str, str], is_url: bool) -> str:
    match parse_template(template).body:
        case [nodes.Output(nodes=parts)]:
            pass
        case _:
            raise Untranslatable("a template of its has `{% %}`")
    text = ""
    for part in parts:
        if isinstance(part, nodes.TemplateData) and "{{" not in part.data:
            text += part.data
        elif "{{" in (source := _script(part, names)) or "}}" in source:
            raise Untranslatable("a flow cannot hold literal double braces")
        else:
            text += f"{{{{ encodeURIComponent({source}) }}}}" if is_url and text else f"{{{{ {source} }}}}"
    return text


def _script(node: nodes.Node, names: Mapping[str, str], guard: str = "") -> str:
    match node:
        case nodes.Const(value=value):
            return json.dumps(value, ensure_ascii=False)
        case nodes.Name(name=name) if name in names:
            return names[name]
        case nodes.Name(name=name):
            raise Untranslatable(f"'{name}' has no counterpart there")
        case nodes.Getattr(node=nodes.Name(name="secrets"), attr=name) if not guard:
            return f"variables[{name!r}]"
        case nodes.Getattr(node=inner, attr=key) | nodes.Getitem(node=inner, arg=nodes.Const(value=key)):
            return f"{_operand(inner, names, guard)}{guard}[{json.dumps(key, ensure_ascii=False)}]"
        case nodes.Compare(expr=left, ops=[nodes.Operand(op=op, expr=right)]) if op in _COMPARISONS:
            # Lists and maps are equal by content in a template, and by identity in JavaScript.
            if op not in ("eq", "ne") or isinstance(left, nodes.Const) or isinstance(right, nodes.Const):
                return f"({_operand(left, names)} {_COMPARISONS[op]} {_operand(right, names)})"
        case nodes.And(left=left, right=right) | nodes.Or(left=left, right=right) if _is_test(node):
            return f"({_operand(left, names)} {'&&' if isinstance(node, nodes.And) else '||'} {_operand(right, names)})"
        case nodes.Not(node=inner) if _is_test(inner):
            return f"!{_operand(inner, names)}"
        case nodes.Add() | nodes.Sub() | nodes.Mul() | nodes.Div() if _is_arithmetic(node):
            return f"({_operand(node.left, names)} {node.operator} {_operand(node.right, names)})"
        case nodes.Filter(node=nodes.Node() as inner, name=name, args=[], kwargs=[]) if name in _METHODS:
            return _operand(inner, names) + _METHODS[name]
        case nodes.Filter(node=nodes.Node() as inner, name="length" | "count"):
            return f"Object.keys({_operand(inner, names)}).length"
        case nodes.Filter(node=nodes.Node() as inner, name="default" | "d", args=[nodes.Const() as other], kwargs=[]):
            return f"({_operand(inner, names, '?.')} ?? {_script(other, names)})"
    what = f"the filter `{node.name}`" if isinstance(node, nodes.Filter) else "an expression"
    raise Untranslatable(f"{what} in its templates has no counterpart there")


def _operand(node: nodes.Node, names: Mapping[str, str], guard: str = "") -> str:
    if (source := _script(node, names, guard)).startswith("variables["):
        raise Untranslatable("a flow can use a secret only by itself, and not inside an expression")
    return source


def _is_test(node: nodes.Node) -> bool:
    """An empty list is false in a template and true in JavaScript, so only comparisons are combined."""
    if isinstance(node, nodes.And | nodes.Or):
        return _is_test(node.left) and _is_test(node.right)
    return isinstance(node, nodes.Compare | nodes.Not)


def _is_arithmetic(node: nodes.BinExpr) -> bool:
    """In a template, + and * also work on lists."""
    sides = (node.left, node.right)
    return node.operator in "-/" or any(isinstance(side, nodes.Const | nodes.Sub | nodes.Div) for side in sides)
