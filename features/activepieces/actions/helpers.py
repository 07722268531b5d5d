"""The actions that only compute: the mapper, and the flow, text, math and JSON helpers."""

import math
import operator
import random
from collections.abc import Callable
from functools import partial

from ....engine.context import StepContext, StepResult
from ....engine.errors import StepError
from ....engine.jsondata import Json, parse
from .javascript import as_json, evaluate, stringify
from .props import Props


def _mapping(context: StepContext, props: Props) -> Json:
    return props.json("mapping")


def _stop(context: StepContext, props: Props) -> StepResult:
    return StepResult({"success": True, "message": "Flow execution stopped"}, stop=True)


def _fail(context: StepContext, props: Props) -> None:
    raise StepError(props.text("message", "the flow was told to fail"))


def _concat(context: StepContext, props: Props) -> Json:
    return evaluate("texts.join(separator)", {"texts": props.items("texts"), "separator": props.text("separator", "")})


def _split(context: StepContext, props: Props) -> list[str]:
    text, delimiter = props.text("text"), props.text("delimiter")
    return text.split(delimiter) if delimiter else list(text)


# Patterns are JavaScript's, and its engine stops one that runs away.
def _replace(context: StepContext, props: Props) -> Json:
    given = {"text": props.text("text"), "pattern": props.text("searchValue"), "by": props.text("replaceValue", "")}
    flags = "" if props.flag("replaceOnlyFirst") else "g"
    return evaluate("text.replace(RegExp(pattern, flags), by)", given | {"flags": flags})


def _find(flags: str, context: StepContext, props: Props) -> Json:
    given = {"text": props.text("text"), "pattern": props.text("expression")}
    found = evaluate("text.match(RegExp(pattern, flags))", given | {"flags": flags + "i" * props.flag("ignoreCase")})
    return found or [] if flags else found


def _default(context: StepContext, props: Props) -> str:
    return props.text("value") if props.text("value", "").strip() else props.text("defaultString")


def _calculate(work: Callable[[float, float], float], context: StepContext, props: Props) -> Json:
    try:
        return as_json(work(props.number("first_number"), props.number("second_number")))
    except ZeroDivisionError:
        raise StepError("it divides by zero") from None
    except (ValueError, OverflowError):
        return None


def _between(low: float, high: float) -> float:
    return math.floor(random.random() * (high - low + 1) + low)


def _from_text(context: StepContext, props: Props) -> Json:
    try:
        return parse(props.text("text"))
    except ValueError as error:
        props.refuse("text", f"JSON ({error})")


def _to_text(context: StepContext, props: Props) -> str:
    return stringify(props.json("json"))


ACTIONS: dict[tuple[str, str], Callable[[StepContext, Props], object]] = {
    ("data-mapper", "advanced_mapping"): _mapping,
    ("flow-helper", "stopFlow"): _stop,
    ("flow-helper", "failFlow"): _fail,
    ("text-helper", "concat"): _concat,
    ("text-helper", "split"): _split,
    ("text-helper", "replace"): _replace,
    ("text-helper", "find"): partial(_find, ""),
    ("text-helper", "find_all"): partial(_find, "g"),
    ("text-helper", "defaultValue"): _default,
    ("math-helper", "addition_math"): partial(_calculate, operator.add),
    ("math-helper", "subtraction_math"): partial(_calculate, lambda first, second: second - first),
    ("math-helper", "multiplication_math"): partial(_calculate, operator.mul),
    ("math-helper", "division_math"): partial(_calculate, operator.truediv),
    ("math-helper", "modulo_math"): partial(_calculate, math.fmod),
    ("math-helper", "generateRandom_math"): partial(_calculate, _between),
    ("json", "convert_text_to_json"): _from_text,
    ("json", "convert_json_to_text"): _to_text,
}
