"""What the steps of a compiled plan do to it."""

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...activities.step_services import Actor, answer, open_wait
from ...control.services import Services
from ...engine.context import StepResult, Suspend
from ...engine.errors import Forbidden, NotFound
from ...engine.jsondata import Json, encode
from ...engine.results import PLAN_APPROVAL
from ...store import waits
from ..tickets.service import RESULT_BYTES, end_ticket
from ..tickets.views import find_ticket
from ..tickets.waits import lock_tickets
from .models import Phase
from .status import PlanRow, approved_parts, find_plan, require_open, set_status


def await_approval(
    connection: Connection, services: Services, actor: Actor, context: WorkerContext, plan_id: str, key: str
) -> StepResult:
    plan = find_plan(connection, actor.workspace, plan_id, to_change=True)
    if key not in (part["key"] for part in plan.proposal["subTickets"]):
        raise NotFound(f"The plan {plan.id} has no part '{key}'.")
    if approval := approved_parts(plan).get(key):
        return StepResult(approval)
    if plan.run_id != context.run_id:
        # Its own run hears that the plan has ended by being cancelled.
        require_open(plan)
    on = Suspend(PLAN_APPROVAL, topic=plan.id, details=key)
    open_wait(connection, context, on)
    return StepResult(suspend=on)


def release_approved(connection: Connection, services: Services, plan: PlanRow) -> None:
    approved = approved_parts(plan)
    for wait in waits.waiting(connection, workspace_id=plan.workspace_id, kind=PLAN_APPROVAL, topic=plan.id):
        if wait.details in approved:
            answer(connection, services, wait, approved[wait.details])


def mark_phase(
    connection: Connection, services: Services, actor: Actor, run_id: str, plan_id: str, phase: Phase
) -> None:
    plan = _own_plan(connection, actor, run_id, plan_id)
    require_open(plan)
    set_status(connection, services, plan, phase, actor.event_depth)


def persist_deliverable(
    connection: Connection,
    services: Services,
    actor: Actor,
    run_id: str,
    plan_id: str,
    deliverable: Json,
    failed: list[str],
) -> None:
    plan = _own_plan(connection, actor, run_id, plan_id)
    if plan.status == "completed":
        return
    require_open(plan)
    set_status(connection, services, plan, "completed", actor.event_depth, deliverable=deliverable, failed_parts=failed)
    if plan.ticket_id:
        lock_tickets(connection, actor.workspace)
        if find_ticket(connection, actor.workspace, plan.ticket_id).finished_at is None:
            result = deliverable if len(encode(deliverable)) <= RESULT_BYTES else {"planId": plan.id}
            end_ticket(connection, services, actor, plan.ticket_id, "completed", result)


def _own_plan(connection: Connection, actor: Actor, run_id: str, plan_id: str) -> PlanRow:
    plan = find_plan(connection, actor.workspace, plan_id, to_change=True)
    if plan.run_id != run_id:
        raise Forbidden(f"Only the run that its approval started may carry out the plan {plan.id}.")
    return plan
