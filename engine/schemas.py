"""Checking data against a user's JSON Schema, within the limit of processor time."""

from collections.abc import Callable
from importlib import import_module
from types import SimpleNamespace
from typing import TypeVar

from jsonschema import Draft202012Validator
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry

from . import patterns
from .errors import StepError
from .jsondata import Json
from .processor_time import TOO_SLOW, OutOfTime, watched

T = TypeVar("T")

# jsonschema has no setting for this, and drops keywords of our own wherever a subschema names its `$schema`.
for _module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_module}"))["re"] = SimpleNamespace(search=patterns.search)


def with_validator(schema: dict[str, Json], check: Callable[[Validator], T]) -> T:
    """Blocks. Raises StepError if the check takes too long."""
    # An empty registry, so that a $ref is never fetched from the network.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        return watched(lambda: check(validator))
    except (OutOfTime, TimeoutError):
        remedy = "Simplify its patterns, `$ref`s or `uniqueItems`, or check this in a script"
        raise StepError(f"cannot check against outputSchema: {TOO_SLOW}. {remedy}", retry=False) from None
