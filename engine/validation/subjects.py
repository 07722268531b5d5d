"""Steps as the checks see them: each with its place, its body and a way to report on it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from ..bodies import Body, BySettings, PipelineBodyRegistry, for_settings
from ..definition import Step, StepKind
from ..errors import Location
from ..graph import Graph
from .findings import Findings


@dataclass(eq=False)
class Subject:
    step: Step
    at: Location
    body: Body | None
    nested: "StepList | None"
    findings: Findings
    templates: list[tuple[Location, str]] = field(default_factory=list)
    """Those in its `with`, located from the step. Filled by the check of its settings."""
    adrift: bool = False
    """One of its edges is faulty, so what comes before it is not known."""

    def error(self, location: Location, message: str, remedy: str) -> None:
        self.findings.error((*self.at, *location), f"{self._name}: {message}", remedy)

    def warn(self, location: Location, message: str, remedy: str) -> None:
        self.findings.error((*self.at, *location), f"{self._name}: {message}", remedy, "warning")

    def knows(self, *keys: str) -> bool:
        """Whether all these fields were read whole."""
        return not any(self.findings.is_damaged((*self.at, key)) for key in keys)

    @property
    def _name(self) -> str:
        return f"Step {self.step.id[:128]!r}" if self.step.id else "A step"

    @property
    def runs_body_once(self) -> bool:
        """Whether the body's route and writes are the step's own, as they are not in a loop over items."""
        return self.body is not None and self.step.kind is not StepKind.FOR_EACH

    @cached_property
    def routes(self) -> dict[str, None] | None:
        """In the body's order; None if it does not say."""
        return self._declared(self.body.routes) if self.body else None

    @cached_property
    def body_writes(self) -> dict[str, None] | None:
        """None if the settings are too faulty to tell."""
        return self._declared(self.body.writes) if self.body else {}

    def _declared(self, fact: BySettings[Iterable[str] | None]) -> dict[str, None] | None:
        if callable(fact) and not self.knows("with"):
            return None
        try:
            names = for_settings(fact, self.step.settings)
            return None if names is None else dict.fromkeys(names)
        except Exception:
            # A body's own function may trip over faulty settings, which are reported as such.
            return None


@dataclass(eq=False)
class StepList:
    """The main steps, the `finally` steps, or the nested steps of one step."""

    subjects: list[Subject]
    at: Location
    graph: Graph

    @cached_property
    def in_graph_order(self) -> list[Subject]:
        return [self.subjects[index] for index in self.graph.file_index]

    def with_nested(self) -> Iterator["StepList"]:
        yield self
        for subject in self.subjects:
            if subject.nested:
                yield from subject.nested.with_nested()


def subjects_of(steps: list[Step], at: Location, registry: PipelineBodyRegistry, findings: Findings) -> StepList:
    subjects = []
    for index, step in enumerate(steps):
        nested = subjects_of(step.steps, (*at, index, "steps"), registry, findings) if step.steps else None
        subjects.append(Subject(step, (*at, index), registry.get(step.body_key or ""), nested, findings))
    # An `after` that could not be read must not pass for an omitted one, and two steps may not share an id.
    ids: set[str] = set()
    shapes: list[Step] = []
    for subject in subjects:
        step = subject.step
        if step.after is None and not subject.knows("after"):
            step = step.model_copy(update={"after": []})
        if not step.id or step.id in ids:
            step = step.model_copy(update={"id": f"{step.id} #{len(shapes) + 1}"})
        ids.add(step.id)
        shapes.append(step)
    return StepList(subjects, at, Graph(shapes))
