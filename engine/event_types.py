"""Events: their known types, what makes two the same, and whether one fits a `match`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .definition import PipelineInput
from .errors import Refused
from .inputs import converted
from .jsondata import Json, same

RUN_COMPLETED, RUN_FAILED = "RunCompleted", "RunFailed"
GATE_OPENED, GATE_DECIDED = "GateOpened", "GateDecided"
ENDINGS = (RUN_COMPLETED, RUN_FAILED)
OF_RUNS = (*ENDINGS, GATE_OPENED, GATE_DECIDED)
"""What any run may cause, also one that such an event has started."""

FieldType = Literal["text", "number", "boolean"]


@dataclass(frozen=True)
class EventType:
    """Each list of fields is their names, with spaces between."""

    name: str
    description: str
    required: str
    """What it is about."""
    optional: str = ""
    key: str | None = None
    """The fields of its default dedupe key, if they are not the required ones."""
    further: str = "workspace_id"
    """What else it has when Stepwell sends it. These are not checked."""
    types: Mapping[str, FieldType] = field(default_factory=dict)
    """Of the fields that are not text."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.fields, *self.further.split()]))

    @property
    def fields(self) -> dict[str, FieldType]:
        return {name: self.types.get(name, "text") for name in self.required.split() + self.optional.split()}

    @property
    def key_names(self) -> list[str]:
        return (self.required if self.key is None else self.key).split()

    def requires(self, name: str) -> bool:
        return name in self.required.split()

    def checked(self, payload: dict[str, Json]) -> dict[str, Json]:
        """Numbers and booleans may come as text, as a command line gives them. Further fields pass. Raises Refused."""
        checked, problems = dict(payload), []
        for name, kind in self.fields.items():
            if (value := payload.get(name)) is None:
                if self.requires(name):
                    problems.append(f"{self.name} needs '{name}' in its payload.")
                continue
            try:
                typed = converted(PipelineInput(key=name, type=kind), value)
            except ValueError as error:
                problems.append(f"The '{name}' of {self.name} {error}.")
            else:
                # An id may be a number, and `match` must find it as it was sent.
                checked[name] = value if kind == "text" else typed
        if problems:
            raise Refused(" ".join(problems))
        return checked

    def subject_of(self, payload: dict[str, Json]) -> dict[str, str] | None:
        """None unless the payload says which thing it is about: a status alone does not."""
        parts = {name: str(payload[name]) for name in self.key_names if payload.get(name) is not None}
        return parts if parts.keys() - {"status"} else None


_RUN = "templateId error failedStep parentRunId url unlisted"
_GATE = "gateId url templateId templateName path prompt quorum unlisted"
_GATE_TYPES: dict[str, FieldType] = {"quorum": "number", "unlisted": "boolean", "hasForm": "boolean"}
CORE_EVENT_TYPES = (
    EventType(RUN_COMPLETED, "A run completed.", "runId", _RUN, key="", further="", types={"unlisted": "boolean"}),
    EventType(RUN_FAILED, "A run failed.", "runId", _RUN, key="", further="", types={"unlisted": "boolean"}),
    EventType(
        GATE_OPENED,
        "A gate began to wait.",
        "runId stepId",
        f"{_GATE} hasForm expiresAt",
        key="",
        further="approvers notify",
        types=_GATE_TYPES,
    ),
    EventType(
        GATE_DECIDED,
        "A gate was approved, rejected or sent back.",
        "runId stepId",
        f"{_GATE} decision reason by name via at",
        key="",
        further="values votes",
        types=_GATE_TYPES,
    ),
    EventType(
        "BudgetThresholdCrossed",
        "Spending passed a threshold.",
        "scope_type scope_id",
        "spent_cents budget_cents is_hard_stop",
        key="scope_type scope_id is_hard_stop",
        further="spent_usd budget_usd run_id template_id",
        types={"spent_cents": "number", "budget_cents": "number", "is_hard_stop": "boolean"},
    ),
)


def matches(match: Mapping[str, Json], payload: Json) -> bool:
    return first_mismatch(match, payload) is None


def first_mismatch(match: Mapping[str, Json], payload: Json) -> str | None:
    """The first path that does not hold. A list means one of its items, and nothing is converted."""
    for path, wanted in match.items():
        found = _at(path, payload)
        if not any(same(found, option) for option in (wanted if isinstance(wanted, list) else [wanted])):
            return path
    return None


def _at(path: str, data: Json) -> Json:
    """What is absent counts as null."""
    while True:
        if isinstance(data, dict) and path in data:
            return data[path]
        key, dot, path = path.partition(".")
        if isinstance(data, dict) and key in data:
            data = data[key]
        elif isinstance(data, list) and key.isdecimal() and len(key) < 10 and int(key) < len(data):
            data = data[int(key)]
        else:
            return None
        if not dot:
            return data


def exact_paths(match: Mapping[str, Json]) -> list[str]:
    """The paths at which only one plain value will do."""
    return sorted(path for path, wanted in match.items() if not isinstance(wanted, list | dict))


def values_at(paths: list[str], data: Json) -> list[Json]:
    """For finding by an index: a match and a payload that fits it have the same JSON here, at its exact paths."""
    found = (_at(path, data) for path in paths)
    return [int(one) if type(one) is float and one.is_integer() else one for one in found]
