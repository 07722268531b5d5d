"""A plan's status, which follows its run."""

import time
from typing import Any, Literal, TypeAlias

from sqlalchemy import Connection, Row, select, update

from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.errors import Conflict, NotFound
from ...engine.jsondata import Json
from ...engine.results import PLAN_APPROVAL, Failure, Result, shorten
from ...engine.scheduler.progress import Ending
from ...store import waits
from ...store.runs import PipelineRun
from .compiling import TEMPLATE_PREFIX
from .staffing import delete_plan_agents
from .tables import orchestrations

PlanRow: TypeAlias = Row[Any]
PlanStatus = Literal[
    "proposed", "approved", "executing", "synthesizing", "completed", "failed", "rejected", "cancelled"
]

_ENDINGS = ("completed", "failed", "rejected", "cancelled")


def find_plan(connection: Connection, workspace: str, plan_id: str, *, to_change: bool = False) -> PlanRow:
    query = select(orchestrations).filter_by(workspace_id=workspace, id=plan_id.lower())
    if plan := connection.execute(query.with_for_update() if to_change else query).first():
        return plan
    raise NotFound(f"There is no plan '{plan_id}'.")


def require_open(plan: PlanRow) -> None:
    if plan.finished_at is not None:
        raise Conflict(f"The plan {plan.id} has already ended: it is {plan.status}.")


def approved_parts(plan: PlanRow) -> dict[str, Json]:
    """For each, the approval that released it."""
    return {key: approval for approval in plan.approvals for key in approval["parts"]}


def change_plan(connection: Connection, plan: PlanRow, **values: Json) -> PlanRow:
    change = update(orchestrations).filter_by(id=plan.id).values(**values)
    return connection.execute(change.returning(orchestrations)).one()


def set_status(
    connection: Connection, services: Services, plan: PlanRow, status: str, depth: int, **values: Json
) -> PlanRow:
    """`depth` is that of the event that tells of it."""
    ends = status in _ENDINGS
    unapproved = len(approved_parts(plan)) < len(plan.proposal["subTickets"])
    values |= {"finished_at": time.time() if ends else None, "awaits_approval": unapproved and not ends}
    changed = change_plan(connection, plan, status=status, **values)
    if status != plan.status:
        payload = {"workspace_id": plan.workspace_id, "plan_id": plan.id, "status": status}
        emit(connection, services, plan.workspace_id, "PlanStatusChanged", payload, depth=depth)
    if ends and status != "failed":
        delete_plan_agents(connection, plan)
    if ends:
        failure = Failure(f"the plan {plan.id} is {status}, and this part was not approved", retry=False)
        for wait in waits.waiting(connection, workspace_id=plan.workspace_id, kind=PLAN_APPROVAL, topic=plan.id):
            # Its own run is being cancelled, and must not fail first.
            if wait.run_id != plan.run_id:
                waits.answer(connection, wait, Result(failure=failure))
    return changed


def follow_ending(connection: Connection, services: Services, run: PipelineRun, ending: Ending) -> None:
    """Called as any run ends."""
    if (plan := _plan_of(connection, run)) and plan.finished_at is None:
        reason = ending.error and shorten(ending.error)
        set_status(connection, services, plan, ending.status.value, run.event_depth + 1, reason=reason)


def follow_retry(connection: Connection, services: Services, old: PipelineRun, new: PipelineRun) -> None:
    """Called as any run is retried. Only a plan that failed goes on."""
    if plan := _plan_of(connection, old):
        if plan.status != "failed":
            raise Conflict(f"This run belongs to the plan {plan.id}, which is {plan.status}. Propose the plan anew.")
        set_status(connection, services, plan, "executing", 0, run_id=new.id, reason=None)


def _plan_of(connection: Connection, run: PipelineRun) -> PlanRow | None:
    if not run.template_id.startswith(TEMPLATE_PREFIX):
        return None
    query = select(orchestrations).filter_by(id=run.template_id.removeprefix(TEMPLATE_PREFIX), family=run.family)
    return connection.execute(query.with_for_update()).first()
