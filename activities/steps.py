"""The activities that run steps.

A body runs as a job of this process, which an activity only attends. Temporal may give up on an activity while
its worker is alive and merely slow or cut off; the job goes on, and the redelivered activity finds it.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ..control.services import Services
from ..engine.results import Failure, Result, unknown_outcome
from ..store import claims, runs
from ..workflows.calls import AFTER_CANCEL, EVALUATE, KEEP, REPEATED, RUN_PURE
from ..workflows.messages import BodyCall, ClauseCall, KeepCall
from .claiming import Claims, claim_id
from .slices import StepRunner

HEARTBEAT_SECONDS = 1
_UNATTENDED_SECONDS = 15
_RESULT_KEPT_SECONDS = 60
_MOST_INTERRUPTIONS = 20
_EXECUTIONS_REMEMBERED = 10_000


@dataclass(eq=False)
class _Job:
    task: asyncio.Task[list[Result]]
    idempotent: bool
    began: float
    attendants: int = 0
    cancelled_by_run: bool = False
    stopping: bool = False

    def stop(self) -> None:
        """Once: a second cancel would cut the body's own clean-up short."""
        if not self.stopping:
            self.stopping = True
            self.task.cancel()

    def stop_if_unattended(self) -> None:
        if not self.attendants:
            self.stop()


class StepActivities:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._runner = StepRunner(services)
        self._claims = Claims(services.database, services.cache)
        self._jobs: dict[tuple[str | None, str], _Job] = {}
        self._first_executions: LRUCache[str | None, bool] = LRUCache(_EXECUTIONS_REMEMBERED)

    def all(self) -> list[Callable[..., Any]]:
        return [self.run_body, self.run_pure, self.evaluate, self.keep, self.after_cancel]

    @property
    def running(self) -> list[asyncio.Task[list[Result]]]:
        return [job.task for job in self._jobs.values() if not job.task.done()]

    def interrupt(self, *, all_steps: bool) -> None:
        """Idempotent steps run again later. Others are left to finish, or with `all_steps` end as outcome unknown."""
        for job in self._jobs.values():
            if job.idempotent or all_steps:
                job.stop()

    @activity.defn(name=RUN_PURE)
    async def run_pure(self, call: BodyCall) -> list[Result]:
        await self._refuse_repeat(call, activity.info())
        return await self._runner.run(call)

    @activity.defn(name=EVALUATE)
    async def evaluate(self, call: ClauseCall) -> Result:
        return await self._runner.evaluate(call)

    @activity.defn(name=KEEP)
    async def keep(self, call: KeepCall) -> Result:
        return await self._runner.keep(call)

    @activity.defn(name=AFTER_CANCEL)
    async def after_cancel(self, call: BodyCall) -> list[Result]:
        return [await self._claims.after_cancel(call)]

    # Dynamic, so that an activity's type in Temporal's UI is the key of its body.
    @activity.defn(dynamic=True)
    async def run_body(self, arguments: Sequence[RawValue]) -> list[Result]:
        call = activity.payload_converter().from_payload(arguments[0].payload, BodyCall)
        info = activity.info()
        await self._refuse_repeat(call, info)
        compiled = await self._services.cache.get(call.run.workspace, call.run.digest)
        key = info.workflow_run_id, info.activity_id
        job = self._jobs.get(key)
        if job is None or (job.task.done() and not _has_result(job)):
            idempotent = compiled.traits[call.work.step].idempotent
            work = self._run_idempotent(call, info.attempt) if idempotent else self._run_once(call, key)
            job = self._jobs[key] = _Job(asyncio.create_task(work), idempotent, time.monotonic())
            job.task.add_done_callback(lambda _: self._forget_later(key, job))
        await self._attend(job)
        if not _has_result(job):
            if not job.task.cancelled():
                job.task.result()
            if job.cancelled_by_run:
                raise asyncio.CancelledError
            raise ApplicationError("the step was interrupted, and will run again", type="Interrupted")
        await self._services.log.flush_unless_hosted(call.run.id, HEARTBEAT_SECONDS)
        return job.task.result()

    async def _refuse_repeat(self, call: BodyCall, info: activity.Info) -> None:
        """Temporal sends out the calls that were pending at a reset's point without asking the workflow."""
        execution = info.workflow_run_id
        is_repeat = (call.execution or await _original_execution(info)) != execution
        if not (is_repeat or self._first_executions.get(execution)):
            run = await self._services.database.read_inline(runs.by_id, call.run.id)
            is_repeat = run is None or run.finished_at is not None
            self._first_executions[execution] = not is_repeat
            if run:
                self._services.run_authors.note(run.id, run.authors)
        if is_repeat:
            raise ApplicationError("the run's workflow was reset or started again", type=REPEATED, non_retryable=True)

    async def _attend(self, job: _Job) -> None:
        job.attendants += 1
        try:
            while not job.task.done():
                try:
                    if not (await asyncio.wait([job.task], timeout=HEARTBEAT_SECONDS))[0]:
                        activity.heartbeat()
                except asyncio.CancelledError:
                    details = activity.cancellation_details()
                    if not (details and details.cancel_requested):
                        raise
                    job.cancelled_by_run = True
                    job.stop()
        finally:
            job.attendants -= 1
            if job.idempotent and not job.task.done():
                asyncio.get_running_loop().call_later(_UNATTENDED_SECONDS, job.stop_if_unattended)

    async def _run_idempotent(self, call: BodyCall, delivery: int) -> list[Result]:
        if delivery > 1:
            run = call.run
            count = await self._services.database.write(
                claims.count_interruption, run.workspace, run.id, claim_id(call)
            )
            if count > _MOST_INTERRUPTIONS:
                message = f"it was interrupted {_MOST_INTERRUPTIONS} times, so it may be what stops its workers"
                return [Result(failure=Failure(message, retry=False))]
        return await self._runner.run(call)

    async def _run_once(self, call: BodyCall, key: tuple[str | None, str]) -> list[Result]:
        async def run() -> Result:
            [result] = await self._runner.run(call)
            if result.cancelled and not self._jobs[key].cancelled_by_run:
                result.cancelled, result.failure = False, unknown_outcome("its worker was stopped")
            return result

        return [await self._claims.run_once(call, run)]

    def _forget_later(self, key: tuple[str | None, str], job: _Job) -> None:
        """A slow job's result may not reach Temporal the first time, so it is kept for a redelivery."""

        def forget() -> None:
            if self._jobs.get(key) is job:
                del self._jobs[key]

        if _has_result(job) and time.monotonic() - job.began > HEARTBEAT_SECONDS:
            asyncio.get_running_loop().call_later(_RESULT_KEPT_SECONDS, forget)
        else:
            forget()


async def _original_execution(info: activity.Info) -> str:
    """For a call in a history from before calls named their execution."""
    handle = activity.client().get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
    first = await anext(handle.fetch_history_events(page_size=1))
    return first.workflow_execution_started_event_attributes.original_execution_run_id


def _has_result(job: _Job) -> bool:
    """Of a job that is done: whether it has something to tell the workflow, and was not just interrupted."""
    if job.task.cancelled() or job.task.exception():
        return False
    return job.cancelled_by_run or not job.idempotent or not job.task.result()[-1].cancelled
