"""What a proposed plan is, and the port through which bodies reach plans."""

from collections import Counter
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Protocol, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from ...engine.context import StepResult
from ...engine.definition import Identifier, Spec
from ...engine.jsondata import Json, encode
from ...engine.validation.schemas import schema_problem
from ..agents.spec import ModelName
from ..tickets.models import Name, Title

ROLES, PARTS = 8, 16
SCHEMA_BYTES = 20_000

Phase = Literal["executing", "synthesizing"]
HireTool = Literal["read", "search", "edit", "run"]
READING_TOOLS: list[HireTool] = ["read", "search"]

# Keys become step ids and names in templates, so they hold nothing that a template could act on.
PlanKey = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=20_000, pattern=r"^[^\x00]*$")]


def _has_pattern(schema: Json) -> bool:
    if isinstance(schema, dict):
        own = isinstance(schema.get("pattern"), str) or "patternProperties" in schema
        return own or any(map(_has_pattern, schema.values()))
    return isinstance(schema, list) and any(map(_has_pattern, schema))


def _checked_schema(schema: dict[str, Json]) -> dict[str, Json]:
    if len(encoded := encode(schema)) > SCHEMA_BYTES:
        raise ValueError(f"the schema is larger than the limit of {SCHEMA_BYTES:,} bytes")
    if _has_pattern(schema):
        # A regular expression can take for ever, and would hold up the whole worker.
        raise ValueError("a plan's schema may not use `pattern` or `patternProperties`")
    if problem := schema_problem(encoded):
        raise ValueError(f"the schema {problem[1]}")
    return schema


OutputSchema = Annotated[dict[str, Json], AfterValidator(_checked_schema)]


class HireSpec(Spec):
    """A new agent for this plan alone. The plan cannot choose its model or give it tools."""

    title: Title
    instructions: Prose


class Role(Spec):
    """Give exactly one of existingAgentId and hireSpec."""

    role_key: PlanKey
    existing_agent_id: Identifier | None = None
    hire_spec: HireSpec | None = None

    @model_validator(mode="after")
    def _is_filled_once(self) -> Self:
        if (self.existing_agent_id is None) == (self.hire_spec is None):
            raise ValueError(f"the role '{self.role_key}' needs exactly one of existingAgentId and hireSpec")
        return self


class Part(Spec):
    """One piece of the work. It is given the results of the parts that it depends on."""

    key: PlanKey
    title: Title
    description: Prose
    role_key: PlanKey
    depends_on: list[PlanKey] = Field(default=[], max_length=PARTS)
    expected_output_schema: OutputSchema | None = None


class Research(Spec):
    """Runs first. Every part is given what it found."""

    role_key: PlanKey
    prompt: Prose


class Discussion(Spec):
    """Every role answers this before the parts begin, and every part is given the answers."""

    prompt: Prose


class Synthesis(Spec):
    """Runs last, and makes the deliverable from the results of the parts."""

    role_key: PlanKey
    prompt: Prose
    output_schema: OutputSchema | None = None


class Budget(Spec):
    max_usd: Annotated[float, Field(gt=0, le=1_000_000, strict=True)]


class Proposal(Spec):
    """A plan for a goal: who works on it, the parts of the work, and how their results are put together."""

    goal: Prose
    roles: list[Role] = Field(min_length=1, max_length=ROLES)
    sub_tickets: list[Part] = Field(min_length=1, max_length=PARTS)
    research: Research | None = None
    discussion: Discussion | None = None
    synthesis: Synthesis
    budget: Budget | None = None

    @property
    def keys(self) -> list[str]:
        return [part.key for part in self.sub_tickets]

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if problems := list(self._problems()):
            raise ValueError("; ".join(problems))
        return self

    def _problems(self) -> Iterator[str]:
        roles = [role.role_key for role in self.roles]
        for what, keys in (("roles", roles), ("subTickets", self.keys)):
            yield from (f"two {what} have the key '{key}'" for key, count in Counter(keys).items() if count > 1)
        cast = [work.role_key for work in (*self.sub_tickets, self.research, self.synthesis) if work]
        yield from (f"there is no role '{key}'" for key in dict.fromkeys(cast) if key not in roles)
        for part in self.sub_tickets:
            unknown = (key for key in part.depends_on if key not in self.keys)
            yield from (f"'{part.key}' depends on '{key}', which is not among the subTickets" for key in unknown)
        try:
            TopologicalSorter({part.key: part.depends_on for part in self.sub_tickets}).prepare()
        except CycleError as cycle:
            yield f"subTickets depend on each other in a circle: {' -> '.join(cycle.args[1])}"


class Terms(Spec):
    """What whoever asks for a plan sets, and the plan's author cannot."""

    ticket_id: Name | None = None
    space_id: Identifier | None = None
    hire_like: Identifier | None = Field(default=None, description="The agent whose model hired agents use.")
    hire_model: ModelName | None = Field(default=None, description="In place of `hireLike`.")
    hire_tools: list[HireTool] = Field(default=READING_TOOLS, max_length=4)


class Orchestration(Protocol):
    async def roster(self, agent_ids: list[str] | None) -> dict[str, str]:
        """These agents, or all but those hired for a plan, each with what it is for."""

    async def propose(self, plan: Proposal, terms: Terms) -> dict[str, Json]:
        """Once, however often the step is repeated."""

    async def await_approval(self, plan_id: str, node_key: str) -> StepResult:
        """A suspension that is answered once the part is approved, which it may be already."""

    async def mark_phase(self, plan_id: str, phase: Phase) -> None:
        """Only the plan's own run may do this."""

    async def persist_deliverable(self, plan_id: str, deliverable: Json, failed_parts: list[str]) -> None:
        """Only the plan's own run may do this. It completes the plan and its ticket, once."""
