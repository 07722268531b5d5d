"""Finds runs that Temporal has closed or lost without their workflow saying so, and closes them in the store."""

import time

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ...engine.durations import iso
from ...engine.scheduler.progress import Ending, RunStatus
from ...store import outbox, runs
from ...store.tables.runs import PipelineRun
from ...workflows.messages import WORKFLOW, RunEnd
from ..services import Services
from .ending import record_end
from .starting import ref_of

_VISIBILITY_LAG_SECONDS = 60
_RUNS_A_SWEEP = 100
_STILL_GOING = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


class Reconciler:
    def __init__(self, services: Services, client: Client) -> None:
        self._services, self._client = services, client
        self._closed_since = 0.0
        self._swept_to = 0

    async def check_closed(self) -> None:
        """One query finds what was terminated lately, however many runs are open."""
        began = time.time()
        if await self._services.database.read_inline(runs.any_open):
            since = iso(self._closed_since)
            query = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Terminated' AND CloseTime > '{since}'"
            async for execution in self._client.list_workflows(query):
                run = await self._services.database.read(runs.by_id, execution.id)
                if run and run.finished_at is None:
                    await self._check(run)
        self._closed_since = began - _VISIBILITY_LAG_SECONDS

    async def check_some_open(self) -> None:
        """The fallback, a few runs at a time: for a workflow that was deleted, or a server that lost its data."""
        some = await self._services.database.read(runs.open_page, self._swept_to, _RUNS_A_SWEEP)
        self._swept_to = some[-1].number if len(some) == _RUNS_A_SWEEP else 0
        for run in some:
            # A parent may have yet to start its child's workflow.
            if run.started_at is not None or run.parent_wait_id is None:
                await self._check(run)

    async def _check(self, run: PipelineRun) -> None:
        if run.started_at is None and await self._services.database.read(outbox.awaits_start, run.id):
            return
        try:
            status = (await self._client.get_workflow_handle(run.id).describe()).status
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND or "amespace" in error.message:
                raise
            ending = Ending(RunStatus.FAILED, "Temporal no longer has this run's workflow", fatal=True)
        else:
            if status is None or status in _STILL_GOING:
                return
            terminated = status is WorkflowExecutionStatus.TERMINATED
            message = f"its workflow was {'terminated' if terminated else f'closed as {status.name}'} in Temporal"
            ending = Ending(RunStatus.CANCELLED if terminated else RunStatus.FAILED, message, fatal=True)
        await record_end(self._services, RunEnd(ref_of(run), ending))
