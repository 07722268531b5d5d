"""Whether a cancel that the store holds applies to a step. Its workflow may not have heard of it yet."""

from sqlalchemy import Connection

from . import runs, waits
from .plans import Plans


def reason_to_stop(connection: Connection, plans: Plans, run_id: str, step_id: str) -> str | None:
    """A cancel covers the run's steps and the runs that they call, but nothing in or below `finally`."""
    run = runs.by_id(connection, run_id)
    if run is None or run.finished_at is not None:
        return "the run has ended"
    if not (run.cancel_reason or run.parent_wait_id):
        return None
    if plans.read(connection, run.workspace_id, run.digest).is_in_finally(step_id):
        return None
    if run.cancel_reason:
        return run.cancel_reason
    call = waits.by_id(connection, run.parent_wait_id) if run.parent_wait_id else None
    return "its parent run is ending" if call and reason_to_stop(connection, plans, call.run_id, call.step_id) else None
