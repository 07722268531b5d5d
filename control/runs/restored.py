"""After a restore: the open runs that could do again, with nobody asked, what they have done since the backup."""

from sqlalchemy import Connection, func, select

from ...engine.results import GATE
from ...engine.scheduler.progress import RunStatus, StepStatus
from ...store import nodes, runs
from ...store.plans import Plans
from ...store.tables.runs import nodes as nodes_table
from ...store.tables.runs import runs as runs_table
from ...store.tables.runs import waits


def runs_that_may_repeat_effects(connection: Connection, plans: Plans) -> list[str]:
    """It reads only columns that every released schema has."""
    columns = runs_table.c.id, runs_table.c.workspace_id, runs_table.c.digest, runs_table.c.status
    found = []
    for run in connection.execute(select(*columns).where(runs.IS_OPEN).order_by(runs_table.c.number)).all():
        plan = plans.read(connection, run.workspace_id, run.digest)
        latest = nodes.latest_of_each_step(connection, run.id)
        done = {node.step for node in latest if node.status in (StepStatus.COMPLETED, StepStatus.SKIPPED)}
        left = (traits for step, traits in plan.traits.items() if plan.outermost(step) not in done)
        has_effects = any(traits.may_have_effects for traits in left)
        if has_effects and not (run.status == RunStatus.SUSPENDED and _waits_only_at_gates(connection, run.id)):
            found.append(run.id)
    return found


def _waits_only_at_gates(connection: Connection, run_id: str) -> bool:
    count = select(func.count())
    suspended = count.select_from(nodes_table).filter_by(run_id=run_id, status=StepStatus.SUSPENDED.value)
    gates = count.select_from(waits).filter_by(run_id=run_id, kind=GATE, open=True)
    return connection.scalar(suspended) == connection.scalar(gates)
