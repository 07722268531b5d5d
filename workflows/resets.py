"""Temporal can run a workflow again: by a reset, or by a start with a copy of its input. Stepwell refuses both.

The store has one record of each run, so the steps of a second execution would be repeated where nobody sees them.
"""

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from .calls import REPEATED
from .patches import applies_from_now


class Repeated(Exception):
    pass


def was_reset() -> bool:
    """False while the events that the reset copied are replayed, and true from the first new task on."""
    info = workflow.info()
    return info.original_execution_run_id != info.run_id and applies_from_now("refuse-reset")


def is_refusal(error: BaseException) -> bool:
    """An activity may find out before the workflow does."""
    cause = error.cause if isinstance(error, ActivityError) else error
    return isinstance(cause, Repeated) or (isinstance(cause, ApplicationError) and cause.type == REPEATED)


def advice(run_id: str) -> str:
    return (
        "Stepwell does not run a workflow that was reset or copied in Temporal, since finished steps would run again. "
        f"To go on from where a failed or cancelled run ended, use `stepwell runs retry {run_id}`. "
        "To run it all again, start a new run."
    )
