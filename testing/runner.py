"""Running one case, and comparing what happened with what it expects."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..control.pipelines.offline import OfflineWorker, settings_so_far
from ..control.triggers.rehearsing import Filtered, rehearsed
from ..engine.bodies import PipelineBodyRegistry
from ..engine.compiled import CompiledPipeline
from ..engine.context import StepResult, Suspend
from ..engine.durations import iso
from ..engine.errors import OutcomeUnknown, Refused, StepError
from ..engine.gates import RETURNED, gate_answer, gate_output
from ..engine.inputs import check_input
from ..engine.invocation import pack_whole
from ..engine.jsondata import Json, as_text, same
from ..engine.results import GATE, Result
from ..engine.scheduler.progress import Node, StepStatus
from ..engine.simulation import SimulatedTurn, Simulation, shown
from ..engine.triggers import triggers_input, triggers_of
from ..engine.values import inline
from .cases import Case, Mock

_MOST_ADVANCES = 1_000_000


@dataclass
class CaseResult:
    case: Case
    problems: list[str]
    seconds: float
    nodes: list[Node] = field(default_factory=list)


class _BadCase(Exception):
    """The case does not say enough, or says what could not happen."""


class _MockedBodies(OfflineWorker):
    def __init__(self, registry: PipelineBodyRegistry, case: Case) -> None:
        super().__init__(registry)
        self._case = case
        self.uses: Counter[str] = Counter()
        self.settings: dict[str, Json] = {}

    def guess(self, turn: SimulatedTurn, question: str, source: str, assumption: str) -> None:
        raise _BadCase(
            f"In step '{turn.step.id}', {question} depends on '{source}'. Give that a stand-in under `steps`."
        )

    def perform(self, turn: SimulatedTurn, now: float) -> Result:
        names = turn.turn.path, turn.step.id
        settings = settings_so_far(turn, self.body_of(turn))
        self.settings |= dict.fromkeys(names, settings)
        if (name := next((name for name in names if name in self._case.steps), None)) is None:
            return super().perform(turn, now)
        mocks = self._case.steps[name]
        self.uses[name] += 1
        return _mocked_result(turn, mocks[min(self.uses[name], len(mocks)) - 1], settings, now)


def _mocked_result(turn: SimulatedTurn, mock: Mock, settings: dict[str, Json], now: float) -> Result:
    step, waits_for = turn.step, turn.traits.waits_for
    if mock.error is not None:
        raise StepError(mock.error)
    if mock.timeout and waits_for:
        return turn.conclude(StepResult(suspend=Suspend(waits_for, seconds=0)), pack_whole, began=now, now=now)
    if mock.timeout:
        if not step.timeout:
            raise _BadCase(f"Step '{step.id}' has no `timeout`, so it cannot time out.")
        raise OutcomeUnknown(f"timed out after {step.timeout}")
    if (mock.decision is None) == (waits_for == GATE):
        raise _BadCase(f"A gate's stand-in, and no other, needs a `decision`: see step '{step.id}'.")
    if mock.decision is None:
        return turn.conclude(StepResult(mock.output, mock.route, mock.writes), pack_whole, began=now, now=now)
    if mock.decision == RETURNED and not turn.may_return:
        raise _BadCase(f"The gate '{step.id}' is not inside `repeat`, so it cannot send work back.")
    try:
        given = mock.decision, mock.reason, mock.by, iso(now), mock.values
        output = gate_output(settings.get("form") or [], *given)
        return gate_answer(output, inline(output))
    except Refused as error:
        raise _BadCase(f"The gate '{step.id}' would refuse that decision. {error}") from None


def run_case(compiled: CompiledPipeline, registry: PipelineBodyRegistry, case: Case) -> CaseResult:
    began, bodies = time.perf_counter(), _MockedBodies(registry, case)
    nodes: list[Node] = []
    try:
        input = inline(check_input(compiled.definition, _input(compiled, case)))
        simulation = Simulation(compiled, bodies, input, event=case.event, now=time.time())
        for _ in range(_MOST_ADVANCES):
            if simulation.finish or not simulation.advance():
                break
        else:
            raise _BadCase(f"The run had not ended after {_MOST_ADVANCES:,} turns.")
    except Refused as refusal:
        status = "filtered" if isinstance(refusal, Filtered) else "refused"
        problems = list(_ending_problems(case, status, str(refusal)))
    except _BadCase as error:
        problems = [str(error)]
    else:
        nodes = list(simulation.nodes.values())
        problems = list(_problems(case, bodies, simulation))
    if problems and case.trigger is None and (unmade := _left_to_the_trigger(compiled, case)):
        problems.append(f"`input` does not pass through the trigger, which makes '{unmade[0]}'. `trigger` does.")
    return CaseResult(case, problems, time.perf_counter() - began, nodes)


def _input(compiled: CompiledPipeline, case: Case) -> dict[str, Json]:
    if case.trigger is None:
        return case.input
    return triggers_input(compiled.definition, *rehearsed(compiled.definition, case.event, case.trigger), "default")


def _left_to_the_trigger(compiled: CompiledPipeline, case: Case) -> list[str]:
    trigger = triggers_of(compiled.definition).get(case.event)
    return [key for key in trigger.input if key not in case.input] if trigger else []


def _ending_problems(case: Case, status: str, error: str | None) -> Iterator[str]:
    if status != case.expect.status:
        yield f"The run is {status}, not {case.expect.status}" + (f": {error}" if error else ".")
    elif case.expect.error is not None and case.expect.error not in (error or ""):
        yield f"The error is {error!r}, which does not contain {case.expect.error!r}."


def _problems(case: Case, bodies: _MockedBodies, simulation: Simulation) -> Iterator[str]:
    finish, expect = simulation.finish, case.expect
    yield from _ending_problems(case, *((finish.ending.status, finish.ending.error) if finish else ("suspended", None)))
    statuses = {node.step: node.status for node in simulation.nodes.values() if node.role == "step"}
    statuses |= {node.path: node.status for node in simulation.nodes.values()}
    for name, status in expect.steps.items():
        if (found := statuses.get(name, StepStatus.PENDING)) != status:
            yield f"Step '{name}' is {found}, not {status}."
    yield from _differences("The state's '{}'", shown(finish.state) if finish else {}, expect.state)
    for name, settings in expect.settings.items():
        if name in bodies.settings:
            yield from _differences(f"The setting '{{}}' of step '{name}'", bodies.settings[name], settings)
        else:
            yield f"Step '{name}' never ran, so it has no settings to compare."
    for name in sorted(case.steps.keys() - bodies.uses.keys()):
        yield f"The stand-in for '{name}' was never used, because the step never ran."


def _differences(what: str, found: dict[str, Json], wanted: dict[str, Json]) -> Iterator[str]:
    for key, value in wanted.items():
        if key not in found:
            yield f"{what.format(key)} is absent, not {_short(value)}."
        elif not same(found[key], value):
            yield f"{what.format(key)} is {_short(found[key])}, not {_short(value)}."


def _short(value: Json) -> str:
    text = as_text([value])[1:-1]
    return text if len(text) <= 500 else f"{text[:500]}…"
