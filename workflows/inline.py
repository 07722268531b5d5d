"""Work that is done inside the workflow: built-in pure bodies and light clauses, on small values."""

from collections.abc import Callable

from ..activities.messages import RunRef
from ..engine.bodies import PipelineBodyRegistry
from ..engine.errors import StepError
from ..engine.invocation import Invocation, pack_whole, preview
from ..engine.jsondata import Json
from ..engine.limits import INLINE_BYTES
from ..engine.plan import Execution, Plan
from ..engine.results import Result, failure_of, shorten
from ..engine.scheduler.commands import Evaluate, Execute, Turn
from ..engine.values import Inline, Value, is_small


class InlineWork:
    """Each method gives None where the work needs an activity after all."""

    def __init__(self, run: RunRef, plan: Plan, registry: PipelineBodyRegistry) -> None:
        self._run, self._plan, self._registry = run, plan, registry

    def execute(self, work: Execute, now: float) -> list[Result] | None:
        if self._plan.traits[work.step].execution is not Execution.INLINE:
            return None
        body = self._registry[self._plan.steps[work.step].body_key or ""]

        def call(invocation: Invocation) -> Result:
            settings = invocation.settings(body)
            returned = body.function(**invocation.arguments(body, settings))
            result = invocation.conclude(returned, pack_whole, began=now, now=now)
            result.input = preview(settings)
            return result

        results = []
        for turn in work.turns:
            if (result := self._try(work.step, turn, work.names | turn.names, call)) is None:
                break
            results.append(result)
            if result.ends_slice(work.past_failures):
                break
        return results or None

    def evaluate(self, work: Evaluate) -> Result | None:
        if not self._plan.traits[work.step].clauses[work.clause].light:
            return None
        turn = Turn(0, work.step, 1)
        return self._try(work.step, turn, work.names, lambda invocation: invocation.evaluate(work.clause, pack_whole))

    def _try(
        self, step_id: str, turn: Turn, names: dict[str, Value], work: Callable[[Invocation], Result]
    ) -> Result | None:
        whole: dict[str, Json] = {}
        size = 0
        for name, value in names.items():
            if not isinstance(value, Inline) or (size := size + value.size) > INLINE_BYTES:
                return None
            whole[name] = value.data
        run, step = self._run, self._plan.steps[step_id]
        try:
            result = work(Invocation(self._plan, step, turn, whole, workspace_id=run.workspace, run_id=run.id))
        except StepError as error:
            failure = failure_of(error)
            failure.message = shorten(failure.message)
            return Result(failure=failure)
        return result if result.output is None or is_small(result.output) else None
