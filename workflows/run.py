"""The PipelineRun workflow: one for each run, under the run's id."""

import asyncio
from typing import Any, NoReturn

from msgspec.structs import replace
from sqlalchemy.exc import OperationalError
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from ..engine.results import shorten
from ..engine.scheduler.progress import Ending, RunProgress, RunStatus
from . import calls
from .calls import REPEATED
from .history import advice, is_refusal, was_reset
from .host import current_host
from .interpreter import Interpreter, cancel_reason
from .messages import WORKFLOW, RunEnd, RunRef, RunStart
from .pending_calls import Signals


# The sandbox would import the engine again for each run. The replay tests guard determinism instead.
@workflow.defn(name=WORKFLOW, sandboxed=False)
class PipelineRun:
    def __init__(self) -> None:
        self._signals = Signals()

    @workflow.run
    async def run(self, start: RunStart) -> str:
        # A cancel must not unwind the interpreter, which still has steps to stop and `finally` to run.
        task = asyncio.create_task(self._run(start))
        while not task.done():
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                continue
        outcome = task.result()
        if isinstance(outcome, RunProgress):
            workflow.continue_as_new(replace(start, queued=False, progress=outcome, answered=self._signals.answered))
        if outcome.status is RunStatus.COMPLETED:
            return outcome.status.value
        if outcome.status is RunStatus.CANCELLED and cancel_reason():
            raise asyncio.CancelledError
        raise ApplicationError(outcome.error or outcome.status.value, type=outcome.status.value, non_retryable=True)

    @workflow.signal
    def decide(self, decision: Any = None) -> None:
        """Decides a gate: {stepId, decision, by, reason, values, gateId}."""
        self._signals.decisions.append(decision)

    @workflow.signal
    def resume(self, wait_id: str) -> None:
        """The store has the answer to this wait."""
        self._signals.answered.append(wait_id)

    @workflow.signal
    def admit(self) -> None:
        """The run's place in its queue has come."""
        self._signals.admitted = True

    @workflow.signal(name="windDown")
    def wind_down(self, reason: str) -> None:
        """Cancels the run, but lets steps that are not idempotent finish."""
        self._signals.wind_down = reason

    async def _run(self, start: RunStart) -> Ending | RunProgress:
        signals = self._signals
        signals.answered += start.answered
        if workflow.info().workflow_id != start.run.id:
            raise ApplicationError(advice(start.run.id), type=REPEATED, non_retryable=True)
        if start.queued and not start.cancel_reason:
            await workflow.wait_condition(
                lambda: bool(signals.admitted or signals.wind_down or cancel_reason() or was_reset())
            )
        # No step has begun, so there is nothing for `finally` to undo.
        if reason := start.cancel_reason or (start.queued and (signals.wind_down or cancel_reason())):
            end = RunEnd(start.run, Ending(RunStatus.CANCELLED, reason), progress=start.progress or RunProgress())
            return await _finish(end)
        try:
            interpreter = Interpreter(start, signals)
            hosted = current_host().hosted
            hosted.add(start.run.id)
            try:
                finish = await interpreter.run()
            finally:
                hosted.discard(start.run.id)
                interpreter.scheduler.close()
        except OperationalError:
            # The store is down. This fails only the workflow task, which Temporal tries again.
            raise
        except Exception as error:
            if is_refusal(error):
                await _refuse(start.run)
            # Left alone, it would fail the workflow task again and again while the run showed as running.
            workflow.logger.exception("The interpreter failed")
            message = shorten(f"Stepwell's interpreter failed: {type(error).__name__}: {error}")
            return await _finish(RunEnd(start.run, Ending(RunStatus.FAILED, message, fatal=True)))
        progress = interpreter.scheduler.progress
        if finish is None:
            return progress
        for_retry = None if finish.ending.status is RunStatus.COMPLETED else progress
        end = RunEnd(start.run, finish.ending, finish.state, for_retry, progress.last_seq, progress.has_effects())
        return await _finish(end)


async def _refuse(run: RunRef) -> NoReturn:
    """A run that was open has lost its first execution, and ends as a terminated one does."""
    message = advice(run.id)
    await calls.local(calls.NOTE, run.id, message)
    await _finish(RunEnd(run, Ending(RunStatus.CANCELLED, message, fatal=True)))
    raise ApplicationError(message, type=REPEATED, non_retryable=True)


async def _finish(end: RunEnd) -> Ending:
    """Writes what is left of the log with it. The store keeps the first ending, and that is what comes back."""
    ending: Ending = await calls.local(calls.FINISH, end, result=Ending)
    return ending
