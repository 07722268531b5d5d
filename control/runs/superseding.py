"""`supersede`: a newer run cancels the older ones of its queue that it has made stale.

A run and all that it has called are locked before they are judged. A decision, a claim and a gate's opening each
lock their own run, so each of them comes wholly before that or after.
"""

from collections.abc import Iterator

from sqlalchemy import Connection

from ...engine.results import GATE
from ...store import claims, outbox, queues, runs, waits
from ...store.tables.runs import PipelineRun, StoredWait
from ...store.versions import VersionCache
from .ending import request_cancel


def supersede_older(connection: Connection, cache: VersionCache, newer: PipelineRun) -> None:
    """In the transaction that adds the newer run."""
    if newer.supersedes and newer.queue_key:
        for run_id in queues.open_to_superseding(connection, newer):
            _supersede(connection, cache, run_id, newer)


def supersede_at_gate(connection: Connection, cache: VersionCache, run: PipelineRun, gate: StoredWait) -> bool:
    """For a run that has just opened a gate, perhaps after a newer run came. Gives whether that has closed it."""
    top = next((one for one in runs.with_callers(connection, run.id) if one.parent_wait_id is None), None)
    if not (top and top.queue_key) or top.parent_run_id or top.is_backfill:
        return False
    # A newer run that is being added has this lock, and is seen only afterwards.
    runs.locked(connection, top.id)
    newer = queues.newest_to_supersede(connection, top)
    if not (newer and _supersede(connection, cache, top.id, newer)):
        return False
    return not waits.waiting(connection, id=gate.id)


def _supersede(connection: Connection, cache: VersionCache, run_id: str, newer: PipelineRun) -> bool:
    older = runs.locked(connection, run_id)
    if older is None or older.finished_at is not None or older.cancel_reason:
        return False
    is_queued = older.started_at is None and (not older.admitted or outbox.is_held(connection, older.id))
    if not is_queued and newer.supersedes != "waiting":
        return False
    called = [one for one in _lock_calls(connection, older) if not waits.is_below_finally(connection, cache, one.id)]
    if not (is_queued or any(_waits_at_gate(connection, cache, one) for one in (older, *called))):
        return False
    if claims.any_taken(connection, older.family):
        return False
    runs.change(connection, older.id, superseded_by=newer.id)
    request_cancel(connection, cache, older.id, f"superseded by run {newer.id}")
    # Their gates must close now, and not only once their callers' workflows have heard.
    for one in called:
        request_cancel(connection, cache, one.id, f"cancelled, since run {newer.id} superseded its caller")
    return True


def _lock_calls(connection: Connection, run: PipelineRun) -> Iterator[PipelineRun]:
    """From the top, since a run that is locked can call no other."""
    for child in runs.open_children(connection, run):
        if child.parent_wait_id and runs.locked(connection, child.id):
            yield child
            yield from _lock_calls(connection, child)


def _waits_at_gate(connection: Connection, cache: VersionCache, run: PipelineRun) -> bool:
    """One in `finally` does not count, since no cancel stops it."""
    compiled = cache.read(connection, run.workspace_id, run.digest)
    return any(not compiled.is_in_finally(gate.step_id) for gate in waits.waiting(connection, run_id=run.id, kind=GATE))
