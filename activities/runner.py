"""What a worker does for the scheduler: it runs a step's turns, evaluates a clause, or keeps a value."""

from collections.abc import Callable

from sqlalchemy.exc import OperationalError

from ..control.services import Services
from ..engine.errors import StepError
from ..engine.invocation import check_schema
from ..engine.jsondata import check_size, normalise
from ..engine.results import Result, failure_of, shorten
from ..engine.scheduler.commands import Turn
from ..engine.values import Inline, size_of
from ..store.values import RunValues
from ..workflows.messages import BodyCall, ClauseCall, KeepCall
from .context import StepScope, WorkerContext
from .slices import Slice
from .threads import BodyThreads


class StepRunner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._threads = BodyThreads()

    async def run(self, call: BodyCall) -> list[Result]:
        """If cancelled, it still gives what has finished, and then a cancelled Result for the turn in hand."""
        work = call.work
        plan = await self._services.plans.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._services, call.run, plan, work.step, work.names)
        return await Slice(scope, work, self._threads).run()

    async def evaluate(self, call: ClauseCall) -> Result:
        plan = await self._services.plans.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._services, call.run, plan, call.work.step, call.work.names)

        def evaluate() -> Result:
            context = WorkerContext(scope, Turn(0, call.work.step, 1))
            context.load_names()
            return context.evaluate(call.work.clause, scope.values.pack)

        return await self._compute(evaluate, scope.values, scope.for_history)

    async def keep(self, call: KeepCall) -> Result:
        plan = await self._services.plans.get(call.run.workspace, call.run.digest)
        values = RunValues(self._services.values, call.run.workspace, call.run.family)
        value, schema_of = call.work.value, call.work.schema_of

        def keep() -> Result:
            try:
                check_size(size_of(value))
                data, encoded = normalise(values.resolve(value))
            except ValueError as error:
                raise StepError(f"the output cannot be kept: {error}", retry=False) from None
            if schema_of:
                check_schema(plan.steps[schema_of], data)
            # A part may have been by reference to stay out of history, so the whole is too.
            return Result(values.pack(data, encoded, by_reference=not (schema_of and isinstance(value, Inline))))

        return await self._compute(keep, values, values.masker.text)

    async def _compute(self, work: Callable[[], Result], values: RunValues, mask: Callable[[str], str]) -> Result:
        def compute() -> Result:
            try:
                result = work()
            except OperationalError:
                raise
            except Exception as error:
                failure = failure_of(error)
                failure.message = shorten(mask(failure.message))
                return Result(failure=failure)
            values.save_now()
            return result

        return await self._threads.call(compute)
