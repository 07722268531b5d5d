"""Each pipeline's last success, and whether it has been silent for longer than its `expectSuccessEvery`."""

import time

from sqlalchemy import Connection

from ...engine.durations import parse_duration
from ...engine.scheduler.progress import Ending, RunStatus
from ...store import alerts, runs, slots
from ...store.tables.alerts import Silence
from ...store.tables.runs import PipelineRun
from ...store.versions import VersionCache


def note_success(connection: Connection, run: PipelineRun, ending: Ending) -> None:
    """Trying a file says nothing of the published pipeline, and a backfill of last year nothing of last night."""
    if ending.status is not RunStatus.COMPLETED or run.dry_run or run.template_version is None:
        return
    if run.parent_run_id and runs.began_unlisted(connection, run.family):
        return
    at, may_be_backfill = time.time(), not run.parent_run_id and (run.is_backfill or run.retry_of)
    if may_be_backfill and (slot := slots.of_run(connection, run.family)) and slot.is_backfill:
        was = alerts.locked_silence(connection, run.workspace_id, run.template_id)
        at = max(slot.planned_at, (was and was.last_success_at) or 0)
    elif run.is_backfill and not run.parent_run_id:
        return
    alerts.put_silence(connection, run.workspace_id, run.template_id, last_success_at=at)


def follow_pipelines(connection: Connection, cache: VersionCache) -> None:
    """A silence counts from when success was first expected, which a new version does not change."""
    for workspace, template_id, digest, updated_at in alerts.changed_pipelines(connection):
        was = alerts.locked_silence(connection, workspace, template_id)
        written = digest and cache.read(connection, workspace, digest).definition.expect_success_every
        every = parse_duration(written) if written else None
        since = ((was and was.expected_since) or updated_at) if every else None
        alerts.put_silence(
            connection, workspace, template_id, digest=digest, expected_every=every, expected_since=since
        )
    alerts.delete_gone(connection)


def due_at(silence: Silence) -> float:
    assert silence.expected_every and silence.expected_since
    return max(silence.last_success_at or 0, silence.expected_since) + silence.expected_every


def overdue(connection: Connection, workspace: str) -> list[Silence]:
    now = time.time()
    return [silence for silence in alerts.expected(connection, workspace_id=workspace) if due_at(silence) <= now]
