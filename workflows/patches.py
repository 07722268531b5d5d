"""Changes of behaviour that an open run takes up as soon as it has replayed its history."""

from temporalio import workflow


def applies_from_now(change: str) -> bool:
    """Unlike `workflow.patched`, which says no for the rest of a history once it has said no in a replay.

    It is true in the workflow task in which it is first asked outside a replay, so the caller remembers a yes.
    """
    return workflow.patched(f"{change}-at-{workflow.info().get_current_history_length()}")
