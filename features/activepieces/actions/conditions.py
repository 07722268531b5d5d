"""A router's conditions, whose operands have been resolved."""

import math
import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from ....engine.errors import StepError
from ....engine.jsondata import Json, parse
from ..format.catalogue import TEXT_NEGATIONS, TEXT_OPERATORS
from ..format.tree import FALLBACK
from .javascript import instant_of, is_truthy, number_of, text_of, units_of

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
        return _OF_TEXT[name](*(_text(condition, _operand(condition, key)) for key in _OPERANDS))
    if name in _OF_NUMBERS:
        left, right = (number_of(condition.get(key, "absent")) for key in _OPERANDS)
        if math.isnan(left) and math.isnan(right) and isinstance(first, str) and isinstance(second, str):
            return _OF_NUMBERS[name](units_of(first), units_of(second))
        return _OF_NUMBERS[name](left, right)
    if name in _OF_DATES:
        moments = instant_of(first), instant_of(second)
        return all(moments) and _OF_DATES[name](*moments)
    if name == "LIST_CONTAINS":
        items, wanted = _parsed(first), _text(condition, _operand(condition, "secondValue"))
        return any(_text(condition, item) == wanted for item in (items if isinstance(items, list) else [items]))
    if name in ("LIST_IS_EMPTY", "LIST_IS_NOT_EMPTY"):
        return isinstance(items := _parsed(first), list) and bool(items) == (name == "LIST_IS_NOT_EMPTY")
    if name == "BOOLEAN_IS_TRUE":
        return is_truthy(first)
    # Activepieces takes an unknown operator for true. A flow that has one is refused when it is read.
    return name != "EXISTS" or first not in (None, "")


def _operand(condition: Condition, key: str) -> Json:
    if key not in condition:
        raise StepError(f"the condition {condition['operator']} has no {key}")
    return condition[key]


def _text(condition: Condition, value: Json) -> str:
    return text_of(value) if condition.get("caseSensitive") else text_of(value).lower()


def _parsed(value: Json) -> Json:
    with suppress(ValueError):
        return parse(value) if isinstance(value, str) else value
    return value
