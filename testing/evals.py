"""Playing cases with their agent steps for real: several times, on two sides, and under one budget."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..control.pipelines.offline import settings_so_far
from ..engine.bodies import PipelineBodyRegistry, StepResult
from ..engine.compiled import CompiledPipeline
from ..engine.errors import Refused, StepError, StepwellError
from ..engine.invocation import pack_whole
from ..engine.jsondata import Json
from ..engine.results import Result
from ..engine.simulation import SimulatedTurn
from ..engine.templates.analysis import needs_of_all, templates_in
from .cases import AGENT_BODIES, BadCase, Case, CaseResult, MockedBodies, run_case, step_of_path

MOST_TIMES = 100
_OF_THE_RUN = ("spaceId", "mode", "session", "conversationTitle")
"""Settings that a trial does without."""

Ask = Callable[[dict[str, Json]], dict[str, Any]]
"""Takes a request for `POST /agent-trials`, and gives the trial once it has ended."""


@dataclass(frozen=True)
class Options:
    times: int = 5
    budget_usd: float = 1
    model: str | None = None
    min_pass_rate: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.times <= MOST_TIMES:
            raise Refused(f"Each case can be tried from 1 to {MOST_TIMES} times, not {self.times}.")
        if not 0 < self.budget_usd < math.inf:
            raise Refused("The budget must be a number of dollars above 0.")
        if self.min_pass_rate is not None and not 0 <= self.min_pass_rate <= 1:
            raise Refused("The least pass rate is a share from 0 to 1, as in 0.8.")
        if self.model is not None and not self.model.strip():
            raise Refused("The model is empty. Give provider:name or an agent's id, or leave it out.")


@dataclass(frozen=True)
class Side:
    label: str
    compiled: CompiledPipeline
    model: str | None = None


@dataclass
class StepTry:
    """All the turns of one step in one play of a case."""

    cost_usd: float = 0
    seconds: float = 0
    passed: bool = False
    run_ids: list[str] = field(default_factory=list)


@dataclass
class Try:
    problems: list[str]
    steps: dict[str, StepTry]


@dataclass
class CaseTries:
    case: Case
    is_compared: bool
    candidate: list[Try] = field(default_factory=list)
    baseline: list[Try] = field(default_factory=list)


class _Stopped(Exception):
    """The eval cannot go on, for a cause that says nothing of the prompts."""


def live_steps(case: Case, compiled: CompiledPipeline) -> set[str]:
    """Unless the case names them: every agent step but those that it has fail, to see what follows."""
    agents = {name for name, step in compiled.steps.items() if step.body_key in AGENT_BODIES}
    if case.live is not None:
        return agents.intersection(case.live)
    failing = (name for name, mocks in case.steps.items() if any(one.error is not None or one.timeout for one in mocks))
    return agents.difference(map(step_of_path, failing))


class _LiveAgents(MockedBodies):
    reports_unused = False

    def __init__(self, registry: PipelineBodyRegistry, case: Case, side: Side, evaluation: "Evaluation") -> None:
        super().__init__(registry, case)
        self._side, self._evaluation = side, evaluation
        self.live = live_steps(case, side.compiled)
        self.tries: dict[str, StepTry] = {}

    def perform(self, turn: SimulatedTurn, now: float) -> Result:
        step = turn.step
        if step.id not in self.live:
            return super().perform(turn, now)
        request = {"stepId": step.id, "bodyKey": step.body_key, "settings": self._settings(turn)}
        request |= {"outputSchema": step.output_schema, "timeout": step.timeout, "queue": step.queue}
        self.settings |= dict.fromkeys((turn.turn.path, step.id), settings_so_far(turn, self.body_of(turn)))
        self._note_what_differs(turn)
        began, trial = time.perf_counter(), self._evaluation.ask(request | {"model": self._side.model})
        tried = self.tries.setdefault(step.id, StepTry())
        tried.seconds += time.perf_counter() - began
        tried.cost_usd += trial["costUsd"]
        tried.run_ids.append(trial["runId"])
        if trial["error"] is not None:
            raise StepError(trial["error"])
        return turn.conclude(StepResult(trial["answer"]), pack_whole, began=now, now=now)

    def _settings(self, turn: SimulatedTurn) -> dict[str, Json]:
        step = turn.step
        written = {name: value for name, value in step.settings.items() if name not in _OF_THE_RUN}
        needed = {*needs_of_all(source for _, source in templates_in(written)).names, written.get("iterableKey")}
        if name := min((name for name in turn.unknown if name in needed), default=None):
            source = turn.unknown[name]
            raise BadCase(f"Step '{step.id}' needs '{name}', from '{source}'. Give that a stand-in under `steps`.")
        if step.body_key != "flow.forEach":
            return {name: turn.render(value) for name, value in written.items()}
        settings = {name: turn.render(value) for name, value in written.items() if name != "prompt"}
        found, key = turn.read(settings["iterableKey"]), settings.get("itemKey", "item")
        items = [] if found in (None, "") else found if isinstance(found, list) else [found]
        prompts = [turn.render_with(written["prompt"], {key: item, "index": at}) for at, item in enumerate(items)]
        return settings | {"prompt": prompts}

    def _note_what_differs(self, turn: SimulatedTurn) -> None:
        step, notes = turn.step, self._evaluation.notes
        if step.settings.get("session") == "continue":
            notes[f"Step '{step.id}' continues a conversation in a real run, and begins one here."] = None
        if "spaceId" in step.settings or "pipeline_space_id" in {*turn.names, *turn.unknown}:
            notes[f"Step '{step.id}' has a space in a real run. Here it has only its prompt."] = None


class Evaluation:
    def __init__(
        self, registry: PipelineBodyRegistry, candidate: Side, baseline: Side | None, options: Options, ask: Ask
    ) -> None:
        self.candidate, self.baseline, self.options = candidate, baseline, options
        self._registry, self._ask = registry, ask
        self.cases: list[CaseTries] = []
        self.notes: dict[str, None] = {}
        self.spent_usd = self.held_usd = 0.0
        self.stopped: str | None = None

    def run(self, cases: list[Case], on_try: Callable[[int, str], None]) -> None:
        """The sides and the cases take turns, so that a slow hour or an early stop falls on all of them alike."""
        self.cases = [CaseTries(case, self._can_compare(case)) for case in cases if self._is_worth_trying(case)]
        if not self.cases:
            raise Refused("No case reaches an agent step that is to run for real, so there is nothing to evaluate.")
        try:
            for number in range(1, self.options.times + 1):
                for tried in self.cases:
                    on_try(number, tried.case.name)
                    own = self._play(tried.case, self.candidate)
                    if self.baseline and tried.is_compared:
                        tried.baseline.append(self._play(tried.case, self.baseline))
                    tried.candidate.append(own)
        except _Stopped as stop:
            self.stopped = str(stop)

    def ask(self, request: dict[str, Json]) -> dict[str, Any]:
        """Each trial's budget is what is left. They run one at a time, so together they keep to the whole."""
        budget = self.options.budget_usd
        spent = f"The budget of ${budget:g} does not cover another call. Raise it, or try each case fewer times."
        if (left := round(budget - self.spent_usd - self.held_usd, 9)) <= 0:
            raise _Stopped(spent)
        try:
            trial = self._ask(request | {"budgetUsd": left})
        except StepwellError as error:
            raise _Stopped(str(error)) from None
        self.spent_usd += trial["costUsd"]
        self.held_usd += trial["heldUsd"]
        if trial["blocked"]:
            # The run's own remedy is a retry of it, which is of no use to an eval.
            is_own_budget = f"stepwell runs retry {trial['runId']} --budget" in trial["error"]
            raise _Stopped(spent if is_own_budget else f"Step '{request['stepId']}' cannot be tried: {trial['error']}")
        return trial

    def _is_worth_trying(self, case: Case) -> bool:
        """Before anything is paid for, so that a faulty case costs nothing."""
        if (without_agents := self._up_to_first_agent(case, self.candidate)) is None:
            return True
        if without_agents.problems and live_steps(case, self.candidate.compiled):
            raise Refused(f"The case '{case.name}' fails before it reaches an agent. {without_agents.problems[0]}")
        self.notes[f"The case '{case.name}' is left out, since it has no agent step to run for real."] = None
        return False

    def _can_compare(self, case: Case) -> bool:
        """A baseline that cannot pass a case would hide any fall in it."""
        if not self.baseline:
            return False
        named = [*case.expect.steps, *case.expect.outputs, *case.expect.settings, *(case.live or ())]
        if lacking := sorted(set(map(step_of_path, named)) - self.baseline.compiled.steps.keys()):
            cause = f"it has no step '{lacking[0]}'."
        elif without_agents := self._up_to_first_agent(case, self.baseline):
            cause = " ".join(["it reaches no agent.", *without_agents.problems[:1]])
        else:
            return True
        self.notes[f"The case '{case.name}' is not compared with {self.baseline.label}, since {cause}"] = None
        return False

    def _up_to_first_agent(self, case: Case, side: Side) -> CaseResult | None:
        """None if the case gets as far as asking one."""

        def stop(_: dict[str, Json]) -> dict[str, Any]:
            raise _Stopped

        try:
            bodies = _LiveAgents(self._registry, case, side, Evaluation(self._registry, side, None, self.options, stop))
            return run_case(side.compiled, self._registry, case, bodies)
        except _Stopped:
            return None

    def _play(self, case: Case, side: Side) -> Try:
        bodies = _LiveAgents(self._registry, case, side, self)
        result = run_case(side.compiled, self._registry, case, bodies)
        judged = bodies.live.intersection(map(step_of_path, case.expect.outputs))
        steps = bodies.tries | {name: StepTry() for name in sorted(judged - bodies.tries.keys())}
        for name, tried in steps.items():
            tried.passed = name not in result.wrong_outputs if name in judged else not result.problems
        return Try(result.problems, steps)
