"""From templates to Control Center's text. ValueError says why one cannot be expressed there."""

import re

from jinja2 import nodes

from ...engine.definition import RESERVED
from ...engine.jsondata import Json, as_text
from ...engine.templates.analysis import is_template, parse_template, sole_expression, split_placeholders
from .placeholders import ALWAYS, PLACEHOLDER

_OPERATORS = {"eq": "equals", "ne": "notEquals", "gt": "gt", "lt": "lt"}
_QUOTING = re.compile(r"\\.|\$\(|(?<![^\s;|&(])#|[\0'\"()\n]|\$\{[^{}]*\0", re.DOTALL)
_HARD_TO_QUOTE = re.compile(r"<<|`|\$'|\(\(|\bcase\b|\\\0|\$\0")


def name_in(template: Json) -> str:
    """Of a template that is one name and nothing else."""
    expression = sole_expression(parse_template(template)) if isinstance(template, str) else None
    return _name(expression, as_text(template))


def _name(expression: nodes.Node | None, source: str) -> str:
    match expression:
        case nodes.Name(name=name) if name in ALWAYS or name not in RESERVED:
            found = name
        case nodes.Getattr(node=nodes.Name(name="input"), attr=key):
            found = f"$trigger.{key}"
        case _:
            found = ""
    if not PLACEHOLDER.fullmatch(f"{{{{{found}}}}}"):
        raise ValueError(f"{source[:80]!r} is more than a plain name, which is all that a placeholder is there")
    return found


def _joined(parts: list[str | nodes.Node | None], source: str) -> tuple[str, list[str]]:
    """The text with a NUL for each placeholder, and the placeholders."""
    text, names = [], []
    for part in parts:
        if isinstance(part, nodes.TemplateData | nodes.Const):
            part = part.data if isinstance(part, nodes.TemplateData) else as_text(part.value)
        if not isinstance(part, str):
            names.append(f"{{{{{_name(part, source)}}}}}")
        elif "\0" in part:
            raise ValueError("its text holds a NUL character")
        text.append(part if isinstance(part, str) else "\0")
    if found := PLACEHOLDER.search(joined := "".join(text)):
        raise ValueError(f"the literal text {found[0]} would be a placeholder there")
    return joined, names


def plain_text(template: str) -> str:
    if not is_template(template):
        return template
    body = parse_template(template).body
    parts = [part for node in body for part in (node.nodes if isinstance(node, nodes.Output) else [node])]
    text, names = _joined([*parts], template)
    return "".join(piece + name for piece, name in zip(text.split("\0"), [*names, ""], strict=True))


def plain_script(script: str) -> str:
    """There a value is safe only inside double quotes, so each placeholder is put in some."""
    pieces = split_placeholders(script) if "{{" in script else (script,)
    parts = [one if isinstance(one, str) else sole_expression(parse_template(one.source)) for one in pieces]
    if any(isinstance(part, nodes.Const) and set(as_text(part.value)) - set("{}") for part in parts):
        raise ValueError("its script has a placeholder that is more than a plain name")
    text, names = _joined([*parts], "A placeholder of its script")
    if not names:
        return text
    refusal = ValueError("its script is too intricate to be sure that a value stays inside double quotes there")
    if _HARD_TO_QUOTE.search(text):
        raise refusal
    waiting, inside = iter(names), ["("]

    def quoted(found: re.Match[str]) -> str:
        token, now = found[0], inside[-1]
        if token == "\0":
            return {'"': "{}", "'": "'\"{}\"'", "(": '"{}"', "#": "{:.0}"}[now].format(next(waiting))
        if "\0" in token:
            raise refusal
        closer = {"'": "'", '"': '"', "#": "\n", "(": ")"}[now]
        if (token[-1] if now in "'#" else token) == closer and len(inside) > 1:
            inside.pop()
        elif (now == "(" and token in ("'", '"', "#", "(")) or (now in '("' and token == "$("):
            inside.append(token[-1])
        return token

    return _QUOTING.sub(quoted, text)


def comparison(test: Json) -> dict[str, Json]:
    """Of an `if` that is a name, or that compares one with a constant."""
    expression = sole_expression(parse_template(test)) if isinstance(test, str) else None
    match expression:
        case nodes.Compare(expr=left, ops=[nodes.Operand(op=op, expr=nodes.Const(value=right))]) if (
            op in _OPERATORS and right is not None and (op in ("eq", "ne") or not isinstance(right, str))
        ):
            return {"type": "comparison", "left": f"{{{{{_name(left, test)}}}}}", "op": _OPERATORS[op], "right": right}
    return {"type": "comparison", "left": f"{{{{{name_in(test)}}}}}", "op": "equals", "right": "true"}
