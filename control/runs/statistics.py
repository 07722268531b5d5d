"""How many runs there were, how they ended and how long they took."""

from datetime import date, timedelta

from sqlalchemy import Connection, func, select
from typing_extensions import TypedDict

from ...engine.scheduler.progress import RunStatus
from ...store.tables.runs import runs

_DAY_SECONDS = 86_400
_EPOCH = date(1970, 1, 1)


class RunTotals(TypedDict):
    day: str
    templateId: str
    runs: int
    completed: int
    failed: int
    completedSeconds: float
    """What the completed runs took together, from their start to their end."""


def run_totals(connection: Connection, workspace: str, since: date) -> list[RunTotals]:
    """For each day in UTC and each template, of the runs that are still kept. Dry runs do not count."""
    day = func.floor(runs.c.created_at / _DAY_SECONDS).label("day")
    seconds = (runs.c.finished_at - func.coalesce(runs.c.started_at, runs.c.created_at)).label("seconds")
    chosen = (
        select(day, runs.c.template_id, runs.c.status, seconds)
        .filter_by(workspace_id=workspace, dry_run=False)
        .where(runs.c.created_at >= (since - _EPOCH).days * _DAY_SECONDS)
        .subquery()
    )
    completed, failed = (chosen.c.status == status.value for status in (RunStatus.COMPLETED, RunStatus.FAILED))
    groups = chosen.c.day, chosen.c.template_id
    counts = func.count(), func.count().filter(completed), func.count().filter(failed)
    query = select(*groups, *counts, func.sum(chosen.c.seconds).filter(completed)).group_by(*groups).order_by(*groups)
    return [
        {
            "day": (_EPOCH + timedelta(days=number)).isoformat(),
            "templateId": template_id,
            "runs": total,
            "completed": well,
            "failed": badly,
            "completedSeconds": took or 0,
        }
        for number, template_id, total, well, badly, took in connection.execute(query)
    ]
