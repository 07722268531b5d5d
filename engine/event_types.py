"""Events: their known types, and what makes two the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from .definition import PipelineInput
from .errors import Refused
from .inputs import converted
from .jsondata import Json

RUN_COMPLETED, RUN_FAILED = "RunCompleted", "RunFailed"
GATE_OPENED, GATE_DECIDED = "GateOpened", "GateDecided"
RUN_OVERDUE, TRIGGER_FAILED = "RunOverdue", "TriggerFailed"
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
        RUN_OVERDUE,
        "A pipeline has had no success for longer than its `expectSuccessEvery`.",
        "templateId",
        "expectSuccessEvery lastSuccessAt dueAt paused url",
        key="",
        further="",
        types={"paused": "boolean"},
    ),
    EventType(
        TRIGGER_FAILED,
        "A trigger's firing was refused, or several deliveries in a row were unverified.",
        "trigger",
        "templateId outcome reason count firstAt lastAt url",
        key="",
        further="",
        types={"count": "number"},
    ),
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
