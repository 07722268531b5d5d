"""After a restore: the open runs that could do again, with nobody asked, what they have done since the backup."""

from sqlalchemy import Connection

from ...engine.scheduler.progress import RunStatus, StepStatus
from ...store import nodes, runs, waits
from ...store.plans import Plans


def runs_that_may_repeat_effects(connection: Connection, plans: Plans) -> list[str]:
    """The backup may have the schema of any release."""
    found = []
    for run_id, workspace, digest, status in runs.open_in_any_schema(connection):
        plan = plans.read(connection, workspace, digest)
        latest = nodes.latest_of_each_step(connection, run_id)
        done = {node.step for node in latest if node.status in (StepStatus.COMPLETED, StepStatus.SKIPPED)}
        left = (traits for step, traits in plan.traits.items() if plan.outermost(step) not in done)
        has_effects = any(traits.may_have_effects for traits in left)
        if has_effects and not (status == RunStatus.SUSPENDED and waits.only_gates_suspended(connection, run_id)):
            found.append(run_id)
    return found
