"""A file of cases, as data."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from ..engine.definition import Spec, Word
from ..engine.jsondata import Json
from ..engine.scheduler.progress import StepStatus


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


class StandIn(Spec):
    """What a step does in place of running."""

    output: Json = None
    route: Annotated[list[Word], BeforeValidator(_listed)] | None = None
    writes: dict[str, Json] = {}
    error: str | None = None
    timeout: StrictBool = False
    decision: Literal["approved", "rejected", "returned"] | None = None
    reason: str | None = None
    by: str = "test"
    values: dict[str, Json] = {}

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        if len(self.model_fields_set & {"output", "error", "timeout", "decision"}) > 1:
            raise ValueError("it has several meanings: give only one of output, error, timeout and decision")
        return self


class Expectation(Spec):
    status: Literal["completed", "failed", "suspended", "refused", "filtered"] = "completed"
    error: str | None = None
    """Text that the run's error contains."""
    steps: dict[str, StepStatus] = {}
    state: dict[str, Json] = {}
    """Keys that are left out are not compared."""
    settings: dict[str, dict[str, Json]] = Field(default={}, alias="with")
    """By step: settings, as they were rendered for its last turn."""


class Case(Spec):
    name: Word
    event: str = "manual"
    input: dict[str, Json] = {}
    trigger: dict[str, Json] | None = None
    """In place of `input`: what the trigger for `event` is given, and makes the input from."""
    steps: dict[str, Annotated[list[StandIn], BeforeValidator(_listed), Field(min_length=1)]] = {}
    """By step id or path. A list is taken in turn, and its last item serves from then on."""
    expect: Expectation = Expectation()

    @model_validator(mode="after")
    def _starts_in_one_way(self) -> Self:
        if self.trigger is not None and self.input:
            raise ValueError("it has both `input` and `trigger`: give one of them")
        return self


class CasesFile(Spec):
    pipeline: str | None = None
    bodies: list[str] = []
    """Python files beside it that hold users' bodies."""
    cases: list[Case] = Field(min_length=1)
