"""The shape of a Control Center file, in any of its three spellings: export, API and database."""

from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasGenerator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    model_validator,
)
from pydantic.alias_generators import to_camel

from ...engine.definition import WHOLE, Word
from ...engine.jsondata import Json, parse

STEP_LISTS = ("steps", "nodes", "nodesJson", "nodes_json")


def _spellings(*names: str) -> AliasChoices:
    return AliasChoices(*dict.fromkeys(spelling for name in names for spelling in (name, to_camel(name))))


def _unpacked(value: Any) -> Any:
    """The database keeps its lists and maps as JSON text."""
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"it is text, and not JSON: {error}") from None


def _switch(value: Any) -> Any:
    """The database keeps a boolean as 0 or 1."""
    return bool(value) if type(value) in (int, float) and value in (0, 1) else value


_Unpacked = BeforeValidator(_unpacked)
_Whole = Annotated[StrictInt, WHOLE]
_Switch = Annotated[StrictBool, BeforeValidator(_switch)]


class Wire(BaseModel):
    model_config = ConfigDict(
        alias_generator=AliasGenerator(validation_alias=_spellings), extra="allow", defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Retry(Wire):
    max_attempts: _Whole = 1
    backoff: str = "exponential"
    initial_delay_ms: _Whole = 1000


class Config(Wire):
    label: str | None = None
    prompt: str | None = None
    script: str | None = None
    agent_id: str | None = None
    team_id: str | None = None
    dispatch_mode: str | None = None
    input_keys: list[str] = []
    repo_ids: list[str] = []
    output_key: str | None = None
    output_schema: dict[str, Json] | None = None
    reducer: str | None = None
    continue_on_fail: StrictBool = False
    timeout_ms: _Whole | None = None
    retry_policy: Retry | None = None
    extras: dict[str, Json] = {}


class Link(Wire):
    """It needs all its sources, and the first of them to have taken the route."""

    source_step_ids: list[Word]
    route_key: Word | None = None


class Node(Wire):
    id: Word = Field(validation_alias=_spellings("step_id", "id"))
    kind: str = "listen"
    body_key: str = ""
    triggers: list[Link] = []
    wait_for_step_ids: list[Word] = []
    config: Config = Field(default_factory=Config)
    x: Json = None
    y: Json = None


class Arrow(Wire):
    source: Word = Field(validation_alias="from")
    to: Word
    route_key: Word | None = None


class Input(Wire):
    key: str
    label: str | None = None
    type: str = "text"
    required: StrictBool = False
    default_value: Json = None
    help_text: str | None = None
    options: list[Json] = []


class TriggerRow(Wire):
    event_type: str
    enabled: _Switch = True
    match: Annotated[dict[str, Json], _Unpacked] = {}
    cron_expression: str | None = None
    timezone: str | None = None
    catch_up_policy: str | None = None
    event_filters: Annotated[dict[str, Json], _Unpacked] = {}


class Pipeline(Wire):
    export_schema: _Whole = 1
    template_id: str = Field(validation_alias=_spellings("template_id", "id"))
    name: str | None = None
    description: str | None = None
    is_enabled: _Switch = True
    max_parallel_runs: _Whole | None = None
    inputs: Annotated[list[Input], _Unpacked] = Field([], validation_alias=_spellings("inputs", "inputs_json"))
    steps: Annotated[list[Node], _Unpacked] = Field(validation_alias=AliasChoices(*STEP_LISTS), min_length=1)
    edges: Annotated[list[Arrow], _Unpacked] = Field([], validation_alias=_spellings("edges", "edges_json"))
    triggers: list[TriggerRow] = []


class RunWhen(Wire):
    key: str
    accepted: list[Json] = Field(validation_alias="in")
    skipped_output: Json = None
