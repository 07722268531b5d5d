"""Runs a step's turns on a worker: values in, the body under its timeout, a `Result` out."""

import asyncio
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError

from ..engine.bodies import Body
from ..engine.durations import parse_duration
from ..engine.errors import OutcomeUnknown, StepError, StepwellError
from ..engine.invocation import check_schema
from ..engine.jsondata import check_size, normalise
from ..engine.results import CHILD_RUN, TIMER, Result, failure_of, shorten, unknown_outcome
from ..engine.scheduler.commands import Turn
from ..engine.scheduler.loops import SLICE_SECONDS
from ..engine.values import Inline, size_of
from .bodies.waiting import EVENT
from .context import StepScope, WorkerContext
from .directories import keep_artifacts
from .messages import BodyCall, ClauseCall, KeepCall
from .ports import Waits
from .resources import Resources
from .threads import BodyThreads
from .values import RunValues

T = TypeVar("T")

_SLICE_BYTES = 512 * 1024
_SHOW_LIVE_AFTER = 0.3
_STORE_RETRY_SECONDS = 1


class StepRunner:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._threads = BodyThreads()

    async def run(self, call: BodyCall) -> list[Result]:
        """If cancelled, it still gives what has finished, and then a cancelled Result for the turn in hand."""
        work = call.work
        plan = await self._resources.plans.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._resources, call.run, plan, work.step, work.names)
        results: list[Result] = []
        size, deadline = 0, time.monotonic() + 2 * SLICE_SECONDS
        for turn in work.turns:
            result = await _Turn(WorkerContext(scope, turn, work.epoch), self._threads).run()
            results.append(result)
            size += result.output.size if isinstance(result.output, Inline) else 0
            if result.ends_slice(work.past_failures) or size > _SLICE_BYTES or time.monotonic() > deadline:
                break
        return results

    async def evaluate(self, call: ClauseCall) -> Result:
        plan = await self._resources.plans.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._resources, call.run, plan, call.work.step, call.work.names)

        def evaluate() -> Result:
            context = WorkerContext(scope, Turn(0, call.work.step, 1))
            context.load_names()
            return context.evaluate(call.work.clause, scope.values.pack)

        return await self._compute(evaluate, scope.values, scope.for_history)

    async def keep(self, call: KeepCall) -> Result:
        plan = await self._resources.plans.get(call.run.workspace, call.run.digest)
        values = RunValues(self._resources.values, call.run.workspace, call.run.family)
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


class _Turn:
    def __init__(self, context: WorkerContext, threads: BodyThreads) -> None:
        self.context, self.threads = context, threads
        self.began = time.time()
        self.body_began = self.body_returned = False

    async def run(self) -> Result:
        context = self.context
        live = asyncio.get_running_loop().call_later(_SHOW_LIVE_AFTER, context.show_live)
        try:
            result = await self._attempt()
            if context.step.artifacts and self.body_began:
                await self._keep_artifacts(result)
        except asyncio.CancelledError:
            unknown = self.body_began and not context.traits.idempotent
            result = Result(cancelled=True, failure=unknown_outcome("it was stopped halfway") if unknown else None)
        finally:
            live.cancel()
            context.end_log()
        if result.failure:
            result.failure.message = shorten(context.scope.for_history(result.failure.message))
        if self.body_returned and not context.traits.idempotent:
            # The effect has happened, so whatever went wrong afterwards must not make it happen again.
            result.effects = result.failure is None
            if result.failure:
                result.failure.retry = False
        result.input, result.started_at, result.finished_at = context.input, self.began, time.time()
        return result

    async def _attempt(self) -> Result:
        context, limit = self.context, self.context.step.timeout
        timeout = asyncio.timeout(parse_duration(limit) if limit else None)
        try:
            async with timeout:
                result = await self._call()
            if result.wait and result.wait.kind != TIMER:
                await context.service(Waits).open(result.wait)
                if result.wait.kind != CHILD_RUN:
                    result.wait.details = None
            return result
        except Exception as error:
            idempotent = context.traits.idempotent
            if timeout.expired():
                late = (OutcomeUnknown if self.body_began else StepError)(f"timed out after {limit}")
                return Result(failure=failure_of(late, idempotent=idempotent))
            if idempotent and _is_store_outage(error):
                raise
            if not isinstance(error, StepwellError):
                context.log(_users_traceback(error))
            return Result(failure=failure_of(error, idempotent=idempotent))

    async def _call(self) -> Result:
        key = self.context.step.body_key or ""
        if not (body := self.context.scope.resources.registry.get(key)):
            raise StepError(f"this worker has no body '{key}'. Name its file or module in STEPWELL_BODIES")
        if not body.is_async:
            return await self.threads.call(lambda: self._conclude(body.function(**self._prepare(body))))
        work = body.function(**await self.threads.call(partial(self._prepare, body)))
        returned = await (work if body.built_in else self.threads.call_async(work))
        return await self.threads.call(partial(self._conclude, returned))

    def _prepare(self, body: Body) -> dict[str, Any]:
        context = self.context
        _patiently(context.load_names)
        settings = context.settings(body)
        context.note_input(settings)
        arguments = context.arguments(body, settings)
        self.body_began = True
        return arguments

    def _conclude(self, returned: object) -> Result:
        self.body_returned = True
        values = self.context.scope.values
        result = self.context.conclude(returned, values.pack, began=self.began, now=time.time())
        # A declared route is in the file for all to see, and masking it would change where the run goes.
        if self.context.traits.routes is None:
            result.routes = [values.masker.text(route) for route in result.routes]
        if (wait := result.wait) and wait.kind != CHILD_RUN:
            details, wait.details = wait.details, values.masker.data(wait.details)
            if wait.kind == EVENT:
                values.masker.refuse_in_name("the event's name", wait.topic or "")
                if wait.details != details:
                    raise StepError("`match` holds a secret. Wait for the event, and compare in `when`", retry=False)
        _patiently(values.save_now)
        return result

    async def _keep_artifacts(self, result: Result) -> None:
        """Also after a failure, which is when a report or a screenshot is wanted most."""
        context = self.context
        scope = context.scope
        try:
            keep = partial(keep_artifacts, scope.resources, scope.run, context.step)
            for glob in await self.threads.call(lambda: _patiently(lambda: keep(context.run_dir))):
                context.log(f"No file matches the artifact {glob}")
        except (OSError, StepError) as error:
            result.failure = result.failure or failure_of(error)


def _patiently(work: Callable[[], T]) -> T:
    """Outlasts an outage of the store, which is no fault of the step's."""
    while True:
        try:
            return work()
        except OperationalError:
            time.sleep(_STORE_RETRY_SECONDS)


def _is_store_outage(error: BaseException) -> bool:
    """As opposed to a database error of a user's own body."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, OperationalError) and any(str(name).endswith("store.database") for name in modules)


def _users_traceback(error: BaseException) -> str:
    """From the body's own frame down."""
    frames = error.__traceback__
    while frames and str(frames.tb_frame.f_globals.get("__name__")).startswith(
        ("stepwell.", "concurrent.", "asyncio.")
    ):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__)).rstrip()
