"""From what a model says to a value that fits the step's `outputSchema`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from ...engine import jsondata
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from ..excerpts import head

_TRIES = 3
# JSON has no line break inside a string, so a fence at the start of a line is never one of the value's own.
_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[\w \t]*\r?$", re.MULTILINE)
_WRAPPED = re.compile(r"(`{3,}+)(?:json)?(.*)\1", re.DOTALL | re.IGNORECASE)
_MOST_BLOCKS = 10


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

    def read(self, text: str) -> Json:
        """Raises Miss if the model should be asked again, and StepError once it has had its tries."""
        try:
            return read_answer(text, self._schema)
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
    values = _values_in(text)
    fitting = {as_text([value]): value for value in values if validator.is_valid(value)}
    if len(fitting) > 1:
        raise Miss("it holds several different values")
    if fitting:
        return fitting.popitem()[1]
    # Asked for a string, such as one of a few labels, models often leave the quotes out.
    if validator.is_valid(text) and not any(isinstance(value, str) for value in values):
        return text
    if not values and schema.get("type") != "string" and "enum" not in schema:
        raise Miss("it is not JSON, as outputSchema requires")
    error = best_match(validator.iter_errors(values[-1] if values else text))
    raise Miss(f"it does not match outputSchema at {error.json_path}: {head(error.message, 500)}")


def _values_in(text: str) -> list[Json]:
    with suppress(ValueError):
        return [jsondata.parse(text)]
    values = []
    for block in _blocks(text):
        with suppress(ValueError):
            values.append(jsondata.parse(block))
    return values


def _blocks(text: str) -> Iterator[str]:
    if wrapped := _WRAPPED.fullmatch(text):
        yield wrapped[2]
    fences = list(islice(_FENCE.finditer(text), 2 * _MOST_BLOCKS))
    for opening, closing in zip(fences[::2], fences[1::2], strict=False):
        yield text[opening.end() : closing.start()]
