"""From what a model says to a value that fits the step's `outputSchema`."""

import asyncio
from collections.abc import Callable

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from ...activities.excerpts import head
from ...engine import jsondata
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text, type_name
from ...engine.jsontrees import same
from .json_in_text import Found, is_record, values_in

_TRIES = 3


class Miss(Exception):
    """The answer will not do. The message is for the model."""


def schema_instructions(schema: dict[str, Json] | None) -> str | None:
    if schema is None:
        return None
    return f"Your final answer must be one JSON value and nothing else. It must fit this schema:\n{as_text(schema)}"


class Answers:
    """Reads one agent's answers, and counts its misses."""

    def __init__(self, schema: dict[str, Json] | None) -> None:
        self._schema = schema
        self._misses = 0

    async def read(self, text: str) -> Json:
        """Raises Miss if the model should be asked again, and StepError once it has had its tries."""
        try:
            return await asyncio.to_thread(read_answer, text, self._schema)
        except Miss as miss:
            self._misses += 1
            if self._misses == _TRIES:
                last = f" The last one: {head(text, 500)}" if text.strip() else ""
                raise StepError(f"the agent gave {_TRIES} answers that will not do: {miss}.{last}") from None
            again = "Answer again." if self._schema is None else "Answer again, with the JSON value alone."
            raise Miss(f"That answer will not do: {miss}. {again}") from None


def read_answer(text: str, schema: dict[str, Json] | None) -> Json:
    text = text.strip()
    if not text:
        raise Miss("it is empty")
    if schema is None:
        return text
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    fits = validator.is_valid
    try:
        found, broken = [Found(jsondata.parse(text), stated=True, alone=True)], False
    except ValueError:
        found, broken = values_in(text, [label for label in schema.get("enum", ()) if isinstance(label, str)])
    # Asked for a string, models often leave the quotes out. What such a text quotes in passing is not the answer.
    is_text = fits(text)
    stated = [one for one in found if (one.alone or is_record(one.value) if is_text else one.stated)]
    if answer := next((one for one in stated if fits(one.value)), None):
        if _has_rival(answer, found, fits):
            raise Miss("it holds several different values")
        if broken:
            raise Miss("it also holds JSON that does not parse")
        return answer.value
    if is_text and not any(isinstance(one.value, str) for one in stated):
        return text
    if not stated and schema.get("type") != "string" and "enum" not in schema:
        raise Miss("it is not JSON, as outputSchema requires")
    error = best_match(validator.iter_errors(stated[-1].value if stated else text))
    raise Miss(f"it does not match outputSchema at {error.json_path}: {head(error.message, 500)}")


def _has_rival(answer: Found, found: list[Found], fits: Callable[[Json], bool]) -> bool:
    """Whether another value may be the one that is meant, even if it does not fit."""
    is_later = False
    for one in found:
        is_later = is_later or one is answer
        if same(one.value, answer.value):
            continue
        is_alike = type_name(one.value) == type_name(answer.value)
        if one.stated and (is_alike or is_record(one.value) or fits(one.value)):
            return True
        # What a sentence mentions before the answer leads up to it. After the answer, it may take it back.
        if is_later and is_alike and fits(one.value):
            return True
    return False
