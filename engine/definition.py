"""`PipelineDefinition`: a pipeline file, as data. Rules that span fields are in `validation`."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationInfo,
    field_validator,
)
from pydantic.alias_generators import to_camel

from .cron import standard_cron
from .durations import LONGEST_SECONDS, parse_duration, parse_rate
from .errors import Location
from .jsondata import Json, as_text

STEP_ERRORS = "_stepErrors"
"""The state key that holds tolerated failures, by step id."""
IN_EVERY_STEP = frozenset({"input", "secrets", "workspace_id", "pipeline_run_id", "step_id", "attempt", STEP_ERRORS})
RESERVED = IN_EVERY_STEP | {"true", "false", "none", "null", "True", "False", "None", "self"}
"""Names with a meaning of their own in every template, which no step may write."""


class StepKind(StrEnum):
    TRIGGER = "trigger"
    LISTEN = "listen"
    ROUTER = "router"
    FOR_EACH = "forEach"
    JOIN = "join"
    TERMINAL = "terminal"


class StateReducer(StrEnum):
    OVERRIDE = "override"
    APPEND = "append"
    MERGE_LISTS = "mergeLists"
    MERGE_MAPS = "mergeMaps"
    SUM = "sum"


def _duration(text: str) -> str:
    if parse_duration(text) <= 0:
        raise ValueError("a duration must be longer than zero")
    return text


def _rate(text: str) -> str:
    parse_rate(text)
    return text


def _no_nul(text: str) -> str:
    """For what is also kept in a text column, where Postgres refuses it."""
    if "\0" in text:
        raise ValueError("it holds a NUL character")
    return text


def _scalar_as_text(value: Any) -> Any:
    """YAML reads `route: true` as a boolean and `cases: [404]` as a number; both mean their spelling."""
    return as_text(value) if isinstance(value, bool | int | float) else value


def _without_point(value: Any) -> Any:
    """JSON has one kind of number, and some programs write 3 as 3.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _first_fault(default: Any) -> Any:
    """For a list whose items `formats.native` reads again one by one, if any is faulty."""
    return Field(default, fail_fast=True)


def _edge(value: Any) -> Any:
    return {"step": value} if isinstance(value, str) else value


Word = Annotated[str, BeforeValidator(_scalar_as_text)]
# A YAML block ends in a newline, which would turn a placeholder's boolean or list into text.
Expression = Annotated[str, AfterValidator(lambda text: text.strip())]
Duration = Annotated[Word, AfterValidator(_duration)]
Rate = Annotated[Word, AfterValidator(_rate)]
Identifier = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=128)]
Key = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=128)]
Cron = Annotated[str, AfterValidator(standard_cron)]
WHOLE = BeforeValidator(_without_point)
Count = Annotated[StrictInt, Field(ge=1, le=1_000_000_000), WHOLE]
Milliseconds = Annotated[StrictInt, Field(ge=0, le=int(LONGEST_SECONDS * 1000)), WHOLE]


class Spec(BaseModel):
    """One spelling for each field, in camelCase; an unknown key is an error."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
    )


class PipelineInput(Spec):
    key: Key
    type: Literal["text", "multiline", "number", "boolean", "select", "json", "repo"] = "text"
    required: StrictBool = False
    default: Json = None
    label: str | None = None
    help: str | None = None
    options: list[Json] | None = None


class Catch(Spec):
    """Makes a webhook take requests as an Activepieces flow expects them. The rest refines `auth`."""

    gives: Literal["request", "form"] = "request"
    """The run's input: `{method, headers, queryParams, body, rawBody}`, or the fields of the body."""
    key: str | None = None
    """What a sender must know, where the flow's file spells it out and names no `secret`."""
    user: str | None = None
    header: str | None = None
    algorithm: Literal["sha1", "sha256", "sha512"] = "sha256"
    encoding: Literal["hex", "base64"] = "hex"
    prefix: str = ""


class PipelineTrigger(Spec):
    type: Literal["manual", "webhook", "event", "schedule", "piece"]
    enabled: StrictBool = True
    input: dict[str, Json] = {}
    match: dict[str, Json] = {}
    event: Key | None = None
    events: list[str] | None = None
    auth: Literal["hmac", "basic", "header", "none"] | None = None
    secret: str | None = None
    catch: Catch | None = None
    cron: Cron | None = None
    every: Duration | None = None
    timezone: str | None = None
    catch_up: Literal["latest", "skip"] | None = None
    piece: str | None = None
    version: Word | None = None
    trigger: Key | None = None
    props: dict[str, Json] = {}
    connection: Key | None = None

    @field_validator("match")
    @classmethod
    def _with_headers_in_lower_case(cls, match: dict[str, Json], info: ValidationInfo) -> dict[str, Json]:
        """A header's name has no case, and a delivery's input has them all in lower case."""
        if info.data.get("type") != "webhook":
            return match
        return {path.lower() if path.startswith("headers.") else path: wanted for path, wanted in match.items()}


class Edge(Spec):
    step: str
    route: Word | None = None
    outcome: Literal["succeeded", "failed"] | None = None


class StepRetryPolicy(Spec):
    max_attempts: Count = 1
    backoff: Literal["exponential", "linear"] = "exponential"
    initial_delay_ms: Milliseconds = 1000
    max_delay_ms: Milliseconds | None = None

    def delay_after(self, attempt: int) -> float:
        """Seconds to wait once that attempt has failed."""
        factor: int = attempt if self.backoff == "linear" else 2 ** min(attempt - 1, 64)
        ceiling = LONGEST_SECONDS * 1000 if self.max_delay_ms is None else self.max_delay_ms
        return min(self.initial_delay_ms * factor, ceiling) / 1000


class Repeat(Spec):
    max: Count
    until: StrictBool | Expression | None = None
    every: Duration | None = None


class Step(Spec):
    id: Identifier
    kind: StepKind = StepKind.LISTEN
    label: str | None = None
    after: list[Annotated[Edge, BeforeValidator(_edge, json_schema_input_type=Edge | str)]] | None = _first_fault(None)
    when: StrictBool | Expression | None = None
    body_key: str | None = None
    settings: dict[str, Json] = Field(default={}, alias="with")
    output_key: Key | None = None
    reducer: StateReducer = StateReducer.OVERRIDE
    output_schema: dict[str, Json] | None = None
    retry_policy: StepRetryPolicy | None = None
    continue_on_fail: StrictBool = False
    timeout: Duration | None = None
    idempotent: StrictBool | None = None
    await_approval: StrictBool = False
    repeat: Repeat | None = None
    artifacts: list[str] = []
    queue: Identifier | None = None
    event: Key | None = None
    items: Expression | list[Json] | None = None
    item_key: Key = "item"
    concurrency: Count = 8
    rate: Rate | None = None
    steps: list["Step"] | None = None


class PipelineDefinition(Spec):
    id: Identifier
    name: Annotated[str, AfterValidator(_no_nul)] | None = None
    description: str | None = None
    enabled: StrictBool = True
    inputs: list[PipelineInput] = _first_fault([])
    triggers: list[PipelineTrigger] | None = _first_fault(None)
    steps: list[Step] = Field(min_length=1)
    finally_steps: list[Step] = Field(default=[], alias="finally")
    timeout: Duration | None = None
    finally_timeout: Duration = "10m"
    max_parallel_runs: Count | None = None
    concurrency_key: str | None = None
    budget_usd: Annotated[float, Field(gt=0, strict=True)] | None = None
    suspended_step_timeout: Duration = "24h"
    files: list[str] = []
    pass_env: list[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]] = []
    notes: Json = None

    def walk(self) -> Iterator[tuple[Location, Step]]:
        """Every step with its place in the file, nested and `finally` steps included."""
        yield from walk_steps(self.steps, ("steps",))
        yield from walk_steps(self.finally_steps, ("finally",))


def walk_steps(steps: list[Step], location: Location = ()) -> Iterator[tuple[Location, Step]]:
    for index, step in enumerate(steps):
        yield (*location, index), step
        if step.steps:
            yield from walk_steps(step.steps, (*location, index, "steps"))
