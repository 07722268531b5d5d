"""Runs a step's turns on a worker: values in, the body in a thread and under its timeout, a `Result` out."""

import asyncio
import ctypes
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, TypeVar

from sqlalchemy.exc import OperationalError

from ..control.events.emitting import open_step_wait
from ..control.outages import retry_while_down_now
from ..control.services import Services
from ..engine.bodies import Body
from ..engine.durations import parse_duration
from ..engine.errors import OutcomeUnknown, StepError, StepwellError
from ..engine.invocation import check_schema
from ..engine.jsondata import check_size, normalise
from ..engine.results import CHILD_RUN, EVENT, Result, failure_of, shorten, unknown_outcome
from ..engine.scheduler.commands import Execute, Turn
from ..engine.scheduler.loops import SLICE_SECONDS
from ..engine.values import Inline, size_of
from ..store.values import RunValues
from ..workflows.messages import BodyCall, ClauseCall, KeepCall
from .artifacts import keep_artifacts
from .context import StepScope, WorkerContext

T = TypeVar("T")

_SLICE_BYTES = 512 * 1024
_SHOW_LIVE_AFTER = 0.3
_STAY_IN_THREAD_SECONDS = 0.1
_WIND_UP_SECONDS = 1.5
_MOST_THREADS = 2_000


class StepInterrupted(BaseException):
    """Raised inside a body's thread when its step is cancelled or times out. `except Exception` does not hide it."""


class BodyThreads:
    """Keeps users' code off the event loop, where blocking would stop heartbeats and pass for a dead worker."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MOST_THREADS, "body")

    async def call(self, work: Callable[[], T]) -> T:
        """On a cancel the thread is interrupted as soon as it next runs Python code."""
        guard = threading.Lock()
        running_in: list[int] = []

        def run() -> T:
            running_in.append(threading.get_ident())
            try:
                return work()
            except (SystemExit, KeyboardInterrupt, StopIteration, asyncio.CancelledError) as error:
                raise _not_for_the_worker(error) from error
            finally:
                with guard:
                    running_in.clear()

        def interrupt() -> None:
            with guard:
                for thread in running_in:
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(StepInterrupted)
                    )

        return await _outcome(self._pool.submit(run), interrupt)

    async def call_async(self, work: Coroutine[Any, Any, T]) -> T:
        """Users' async bodies share a loop of their own."""
        tasks: list[asyncio.Task[Any]] = []

        async def run() -> T:
            task = asyncio.current_task()
            assert task
            tasks.append(task)
            try:
                return await work
            except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:
                raise _not_for_the_worker(error) from error

        async def cancel() -> None:
            # Queued behind `run`, so the task is there by now.
            tasks[0].cancel()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        return await _outcome(future, lambda: asyncio.run_coroutine_threadsafe(cancel(), self._loop))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="async-bodies", daemon=True).start()
        return loop


def _not_for_the_worker(error: BaseException) -> StepError:
    return StepError(f"the body raised {error!r}")


async def _outcome(future: Future[T], interrupt: Callable[[], object]) -> T:
    outcome = asyncio.wrap_future(future)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
        interrupt()
        await asyncio.wait([outcome], timeout=_WIND_UP_SECONDS)
        raise


class Slice:
    """The turns of one call, one after another."""

    def __init__(self, scope: StepScope, work: Execute, threads: BodyThreads) -> None:
        self._scope, self._work, self._threads = scope, work, threads
        self._results: list[Result] = []
        self._size, self._deadline = 0, time.monotonic() + 2 * SLICE_SECONDS
        self._turn = self._next_turn()

    async def run(self) -> list[Result]:
        while self._goes_on_after(result := await self._attend()):
            self._move_on(result)
        return [*self._results, result]

    def _next_turn(self) -> "_RunningTurn":
        return _RunningTurn(WorkerContext(self._scope, self._work.turns[len(self._results)], self._work.epoch))

    def _goes_on_after(self, result: Result) -> bool:
        is_full = self._size + result.inline_bytes > _SLICE_BYTES or time.monotonic() > self._deadline
        is_last = len(self._results) + 1 >= len(self._work.turns)
        return not (is_last or is_full or result.ends_slice(self._work.past_failures))

    def _move_on(self, result: Result) -> None:
        self._size += result.inline_bytes
        self._results.append(result)
        self._turn = self._next_turn()

    async def _attend(self) -> Result:
        live = asyncio.get_running_loop().call_later(_SHOW_LIVE_AFTER, lambda: self._turn.context.show_live())
        try:
            result = await self._attempt()
            if self._scope.step.artifacts and self._turn.body_began:
                await self._keep_artifacts(result)
        except asyncio.CancelledError:
            unknown = self._turn.body_began and not self._turn.context.traits.idempotent
            result = Result(cancelled=True, failure=unknown_outcome("it was stopped halfway") if unknown else None)
        except BaseException:
            self._turn.context.end_log()
            raise
        finally:
            live.cancel()
        return self._turn.close(result)

    async def _attempt(self) -> Result:
        limit = self._scope.step.timeout
        timeout = asyncio.timeout(parse_duration(limit) if limit else None)
        try:
            async with timeout:
                result = await self._call()
            if result.wait and not result.wait.is_timer:
                services = self._scope.services
                await services.transact(open_step_wait, services, self._turn.context, result.wait)
                if result.wait.kind != CHILD_RUN:
                    result.wait.details = None
            return result
        except Exception as error:
            context = self._turn.context
            idempotent = context.traits.idempotent
            if timeout.expired():
                late = (OutcomeUnknown if self._turn.body_began else StepError)(f"timed out after {limit}")
                return Result(failure=failure_of(late, idempotent=idempotent))
            if idempotent and _is_store_outage(error):
                raise
            if not isinstance(error, StepwellError):
                context.log(_users_traceback(error))
            return Result(failure=failure_of(error, idempotent=idempotent))

    async def _call(self) -> Result:
        key, turn, threads = self._scope.step.body_key or "", self._turn, self._threads
        if not (body := self._scope.services.registry.get(key)):
            raise StepError(f"this worker has no body '{key}'. Name its file or module in STEPWELL_BODIES")
        if not body.is_async:
            return await threads.call(partial(self._call_in_thread, body))
        work = body.function(**await threads.call(partial(turn.prepare, body)))
        returned = await (work if body.built_in else threads.call_async(work))
        return await threads.call(partial(turn.conclude, returned))

    def _call_in_thread(self, body: Body) -> Result:
        """Goes on with the next turns while they need nothing of the event loop: a hop costs more than a quick body."""
        step = self._scope.step
        until = 0 if step.timeout or step.artifacts else time.monotonic() + _STAY_IN_THREAD_SECONDS
        while True:
            turn = self._turn
            result = turn.conclude(body.function(**turn.prepare(body)))
            if result.wait or time.monotonic() > until or not self._goes_on_after(result):
                return result
            self._move_on(turn.close(result))

    async def _keep_artifacts(self, result: Result) -> None:
        """Also after a failure, which is when a report or a screenshot is wanted most."""
        try:
            await self._threads.call(lambda: retry_while_down_now(partial(keep_artifacts, self._turn.context)))
        except (OSError, StepError) as error:
            result.failure = result.failure or failure_of(error)


class _RunningTurn:
    def __init__(self, context: WorkerContext) -> None:
        self.context = context
        self.began = time.time()
        self.body_began = self.body_returned = False

    def prepare(self, body: Body) -> dict[str, Any]:
        context = self.context
        retry_while_down_now(context.load_names)
        settings = context.settings(body)
        context.note_input(settings)
        arguments = context.arguments(body, settings)
        self.body_began = True
        return arguments

    def conclude(self, returned: object) -> Result:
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
        retry_while_down_now(values.save_now)
        return result

    def close(self, result: Result) -> Result:
        context = self.context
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


class StepRunner:
    """What a worker does for the scheduler: it runs a step's turns, evaluates a clause, or keeps a value."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._threads = BodyThreads()

    async def run(self, call: BodyCall) -> list[Result]:
        """If cancelled, it still gives what has finished, and then a cancelled Result for the turn in hand."""
        work = call.work
        compiled = await self._services.cache.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._services, call.run, compiled, work.step, work.names)
        return await Slice(scope, work, self._threads).run()

    async def evaluate(self, call: ClauseCall) -> Result:
        compiled = await self._services.cache.get(call.run.workspace, call.run.digest)
        scope = StepScope(self._services, call.run, compiled, call.work.step, call.work.names)

        def evaluate() -> Result:
            context = WorkerContext(scope, Turn(0, call.work.step, 1))
            context.load_names()
            return context.evaluate(call.work.clause, scope.values.pack)

        return await self._compute(evaluate, scope.values, scope.for_history)

    async def keep(self, call: KeepCall) -> Result:
        compiled = await self._services.cache.get(call.run.workspace, call.run.digest)
        values = RunValues(self._services.values, call.run.workspace, call.run.family)
        value, schema_of = call.work.value, call.work.schema_of

        def keep() -> Result:
            try:
                check_size(size_of(value))
                data, encoded = normalise(values.resolve(value))
            except ValueError as error:
                raise StepError(f"the output cannot be kept: {error}", retry=False) from None
            if schema_of:
                check_schema(compiled.steps[schema_of], data)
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
