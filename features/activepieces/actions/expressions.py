"""Resolves the `{{ }}` in a step's settings, and tests a router's conditions once their operands are resolved."""

import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ....engine.caching import cached_by_size
from ....engine.errors import StepError
from ....engine.jsondata import Json, with_texts
from ....engine.limits import MB, VALUE_BYTES
from ..catalogue import TEXT_NEGATIONS, TEXT_OPERATORS, state_key
from ..format.tokens import free_variables, secret_reference, tokens_in
from ..format.tree import FALLBACK
from .javascript import Thrown, evaluate, instant_of, is_truthy, number_of, parsed_if_json, text_of, units_of

_NAME = r"[A-Za-z_$][\w$]*+"
_KEY = re.compile(
    rf"""\s*+(?:\??\.\s*+({_NAME})|\[\s*+(?:'([^'\\\n]*+)'|"([^"\\\n]*+)"|(0|[1-9]\d{{0,14}}))\s*+\])""", re.A
)
_PATH = re.compile(rf"({_NAME})((?:{_KEY.pattern})*+)", re.ASCII)
_INDEX = re.compile(r"0|[1-9][0-9]{0,14}")
_FLATTEN = "flattenNestedKeys("

Condition = Mapping[str, Json]
Compare = Callable[[Any, Any], bool]

_OPERANDS = ("firstValue", "secondValue")
_OF_TEXT: dict[str, Compare] = {
    "TEXT_CONTAINS": operator.contains,
    "TEXT_EXACTLY_MATCHES": operator.eq,
    "TEXT_START_WITH": str.startswith,
    "TEXT_ENDS_WITH": str.endswith,
}
_OF_NUMBERS: dict[str, Compare] = {
    "NUMBER_IS_GREATER_THAN": operator.gt,
    "NUMBER_IS_LESS_THAN": operator.lt,
    "NUMBER_IS_EQUAL_TO": operator.eq,
}
_OF_DATES: dict[str, Compare] = {
    "DATE_IS_AFTER": operator.gt,
    "DATE_IS_BEFORE": operator.lt,
    "DATE_IS_EQUAL": operator.eq,
}
_NEGATIONS = {
    **{f"TEXT_{no}": f"TEXT_{yes}" for no, yes in zip(TEXT_NEGATIONS, TEXT_OPERATORS, strict=True)},
    "BOOLEAN_IS_FALSE": "BOOLEAN_IS_TRUE",
    "LIST_DOES_NOT_CONTAIN": "LIST_CONTAINS",
    "DOES_NOT_EXIST": "EXISTS",
}


class Resolver:
    """`steps` maps names to `{output, error}`, and `secrets` maps (kind, name) to a connection or a variable.

    A missing value, like any error in an expression, gives empty text.
    """

    def __init__(self, steps: Mapping[str, Json], secrets: Mapping[tuple[str, str], Json]) -> None:
        self._steps, self._secrets = steps, secrets
        self._room = VALUE_BYTES

    def resolve(self, data: Json) -> Json:
        """May block. Keys stay as they are, and results are not scanned again."""
        return with_texts(data, self._text)

    def _text(self, text: str) -> Json:
        tokens = list(tokens_in(text))
        if len(tokens) == 1 and (tokens[0].start, tokens[0].end) == (0, len(text)):
            return self._value(tokens[0].source)
        parts: list[Json] = []
        done = 0
        for token in tokens:
            parts += (text[done : token.start], self._value(token.source))
            done = token.end
        parts.append(text[done:])
        if not any(_FLATTEN in token.source for token in tokens):
            return self._joined(parts)
        rows = max((len(part) for part in parts if isinstance(part, list)), default=0)
        return [self._joined([_cell(part, row) for part in parts]) for row in range(rows)]

    def _joined(self, parts: list[Json]) -> str:
        texts = []
        for part in parts:
            texts.append(text_of(part))
            self._room -= len(texts[-1])
            if self._room < 0:
                raise StepError(f"its settings resolve to more than the limit of {VALUE_BYTES // MB} MB")
        return "".join(texts)

    def _value(self, source: str) -> Json:
        if secret := secret_reference(source):
            value = self._secrets[secret.kind, secret.name]
            # Activepieces loses a path that follows the bracket form.
            lost = secret.bracketed and secret.path
            value = None if lost else _evaluated(f"secret{secret.path}", {"secret": value})
        else:
            value = _evaluated(source, self._steps)
        return "" if value is None else value


def _cell(part: Json, row: int) -> Json:
    if not isinstance(part, list):
        return part
    return "" if row >= len(part) or part[row] is None else part[row]


@cached_by_size(each=4096, per_unit=16)
def _path_of(source: str) -> tuple[str, ...] | None:
    if not (path := _PATH.fullmatch(source)):
        return None
    return path[1], *("".join(spellings) for spellings in _KEY.findall(path[2]))


def _evaluated(source: str, names: Mapping[str, Json]) -> Json:
    if (path := _path_of(source)) and (path[0] in names or path[1:2] in (("output",), ("error",))):
        value: Json = names
        for key in path:
            value = _property(value, key)
        return value
    try:
        return evaluate(source, {one.name: names[one.name] for one in free_variables(source) if one.name in names})
    except Thrown:
        return None


def _property(value: Json, key: str) -> Json:
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, list):
        if _INDEX.fullmatch(key) and int(key) < len(value):
            return value[int(key)]
        return len(value) if key == "length" else None
    if not isinstance(value, str):
        return None
    units = units_of(value)
    if _INDEX.fullmatch(key):
        return units[2 * int(key) : 2 * int(key) + 2].decode("utf-16-be", errors="replace") or None
    return len(units) // 2 if key == "length" else None


def input_so_far(settings: Mapping[str, Json], known: Mapping[str, Json], unknown: Collection[str]) -> Json:
    """For a dry run or a case. Secrets are masks, and a token whose value is unknown stays as it is written."""
    keys = {name: state_key(name) for name in settings.get("steps", ())}
    resolver = Resolver({name: known[key] for name, key in keys.items() if key in known}, {})

    def stand_in(source: str, written: str) -> str | None:
        if secret_reference(source):
            return "***"
        return written if any(keys.get(one.name) in unknown for one in free_variables(source)) else None

    def resolve_text(text: str) -> Json:
        tokens = [(token, stand_in(token.source, text[token.start : token.end])) for token in tokens_in(text)]
        if not any(shown for _, shown in tokens):
            return resolver.resolve(text)
        parts: list[str] = []
        done = 0
        for token, shown in tokens:
            parts += (text[done : token.start], shown or text_of(resolver.resolve(text[token.start : token.end])))
            done = token.end
        return "".join((*parts, text[done:]))

    return with_texts(settings["input"], resolve_text)


def evaluate_branches(branches: list[dict[str, Json]]) -> list[bool]:
    """A branch is an OR of ANDs. A fallback holds when no other branch does, so of two fallbacks neither holds."""
    tested = [
        branch["branchType"] == FALLBACK or any(all(map(holds, group)) for group in branch["conditions"])
        for branch in branches
    ]
    is_alone = sum(tested) == 1
    return [is_alone if one["branchType"] == FALLBACK else held for one, held in zip(branches, tested, strict=True)]


def holds(condition: Condition) -> bool:
    name, first, second = map(condition.get, ("operator", *_OPERANDS))
    if not name:
        raise StepError("a condition has no operator")
    if name in _NEGATIONS:
        return not holds({**condition, "operator": _NEGATIONS[name]})
    if name in _OF_TEXT:
        return _OF_TEXT[name](*(_cased(condition, _operand(condition, key)) for key in _OPERANDS))
    if name in _OF_NUMBERS:
        left, right = (number_of(condition.get(key, "absent")) for key in _OPERANDS)
        if math.isnan(left) and math.isnan(right) and isinstance(first, str) and isinstance(second, str):
            return _OF_NUMBERS[name](units_of(first), units_of(second))
        return _OF_NUMBERS[name](left, right)
    if name in _OF_DATES:
        moments = instant_of(first), instant_of(second)
        return all(moments) and _OF_DATES[name](*moments)
    if name == "LIST_CONTAINS":
        items, wanted = parsed_if_json(first), _cased(condition, _operand(condition, "secondValue"))
        return any(_cased(condition, item) == wanted for item in (items if isinstance(items, list) else [items]))
    if name in ("LIST_IS_EMPTY", "LIST_IS_NOT_EMPTY"):
        return isinstance(items := parsed_if_json(first), list) and bool(items) == (name == "LIST_IS_NOT_EMPTY")
    if name == "BOOLEAN_IS_TRUE":
        return is_truthy(first)
    # Activepieces takes an unknown operator for true. A flow that has one is refused when it is read.
    return name != "EXISTS" or first not in (None, "")


def _operand(condition: Condition, key: str) -> Json:
    if key not in condition:
        raise StepError(f"the condition {condition['operator']} has no {key}")
    return condition[key]


def _cased(condition: Condition, value: Json) -> str:
    return text_of(value) if condition.get("caseSensitive") else text_of(value).lower()
