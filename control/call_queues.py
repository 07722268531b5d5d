"""A child run and `maxParallelRuns`: it must never queue for a place that only its own ending could free."""

from sqlalchemy import Connection, select

from ..engine.definition import PipelineDefinition
from ..engine.errors import Refused
from ..store import runs
from ..store.database import serialise
from ..store.runs import IS_OPEN, PipelineRun
from ..store.tables.runs import runs as runs_table
from .agents.budgets import with_callers


def takes_callers_place(
    connection: Connection, parent: PipelineRun, queue_key: str, called: PipelineDefinition
) -> bool:
    """Whether one of its callers holds a place in its queue. Raises Refused if it would wait for ever."""
    callers = {run.id: run for run in with_callers(connection, parent.id) if run.finished_at is None}
    if any(run.queue_key == queue_key for run in callers.values()):
        return True
    if not any(run.queue_key for run in callers.values()):
        return False
    serialise(connection, "calls", parent.workspace_id)
    stuck: dict[str, bool] = {}

    def is_stuck(key: str) -> bool:
        if key not in stuck:
            stuck[key] = False
            holders = connection.execute(select(runs_table).filter_by(queue_key=key, finished_at=None, admitted=True))
            held = holders.all()
            stuck[key] = bool(held) and all(run.id in callers or waits_in_vain(run) for run in held)
        return stuck[key]

    def waits_in_vain(run: PipelineRun) -> bool:
        queued = select(runs_table.c.queue_key).distinct().filter_by(admitted=False).where(IS_OPEN)
        return any(
            map(is_stuck, connection.scalars(queued.where(runs_table.c.id.in_(runs.with_descendants(run)))).all())
        )

    if not runs.has_room(connection, queue_key, called.max_parallel_runs or 1) and is_stuck(queue_key):
        raise Refused(
            f"This call would wait for ever: each run that holds a place of '{called.id}' is itself waiting for the "
            "place that this run or its caller holds. Retry once they have ended, or raise maxParallelRuns."
        )
    return False
