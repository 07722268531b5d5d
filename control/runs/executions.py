"""Asks the store and Temporal what workflows/executions.py needs to tell a run's own workflow from another."""

import threading

from cachetools import LRUCache
from sqlalchemy import Connection

from ...engine.errors import NotFound
from ...store import runs
from ...workflows.executions import Execution, KnownRun, why_foreign
from ...workflows.messages import WORKFLOW, RunStart
from ..services import Services
from .starting import start_of

_READ_AHEAD = 1_000
_REMEMBERED = 10_000


class Executions:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._read_ahead: LRUCache[str, KnownRun] = LRUCache(_READ_AHEAD)
        self._accepted: LRUCache[str, bool] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()

    async def read_ahead(self, run_id: str) -> None:
        """So that the workflow's thread need not wait for the store."""
        if known := await self._services.database.read_inline(self._known, run_id):
            with self._lock:
                self._read_ahead[run_id] = known

    def why_foreign_now(self, execution_id: str, execution: Execution) -> str | None:
        """For a workflow of this process. It may block."""
        with self._lock:
            known = self._read_ahead.pop(execution.workflow_id, None)
        # What was read ahead may be from an earlier task.
        if known is None or why_foreign(execution, known):
            known = self._services.database.read_now(self._known, execution.workflow_id)
        return self._judge(execution_id, execution, known)

    async def is_own(self, run_id: str, execution_id: str) -> bool:
        """For an execution under the run's id. Temporal is asked only if neither this process nor the store knows."""
        with self._lock:
            if execution_id in self._accepted:
                return True
        if not (known := await self._services.database.read_inline(self._known, run_id)):
            return False
        if known.row.execution == execution_id:
            return True
        execution = await self._ask_temporal(run_id, execution_id)
        return execution is not None and self._judge(execution_id, execution, known) is None

    def _judge(self, execution_id: str, execution: Execution, known: KnownRun | None) -> str | None:
        if not (reason := why_foreign(execution, known)):
            with self._lock:
                self._accepted[execution_id] = True
        return reason

    def _known(self, connection: Connection, run_id: str) -> KnownRun | None:
        if not (run := runs.by_id(connection, run_id)):
            return None
        start = None if run.execution else start_of(connection, self._services, run)
        return KnownRun(run, start, self._services.run_url(run.workspace_id, run.id))

    async def _ask_temporal(self, run_id: str, execution_id: str) -> Execution | None:
        """None if its input is no run's."""
        client = self._services.client
        assert client
        first = await anext(client.get_workflow_handle(run_id, run_id=execution_id).fetch_history_events(page_size=1))
        started = first.workflow_execution_started_event_attributes
        if len(started.input.payloads) != 1:
            return None
        try:
            [start] = await client.data_converter.decode(started.input.payloads, [RunStart])
        except (NotFound, KeyError, RuntimeError, TypeError, ValueError):
            return None
        if not isinstance(start, RunStart):
            return None
        is_ours = (started.workflow_type.name, started.task_queue.name) == (
            WORKFLOW,
            self._services.settings.task_queue,
        )
        is_limited = started.workflow_run_timeout.ToNanoseconds() or started.workflow_execution_timeout.ToNanoseconds()
        is_plain = is_ours and not (is_limited or started.cron_schedule or started.HasField("retry_policy"))
        is_continued = bool(started.continued_execution_run_id)
        return Execution(run_id, started.first_execution_run_id, is_continued, is_plain, start)
