"""Plans as people see them."""

from collections.abc import Sequence

from sqlalchemy import Connection, select
from typing_extensions import TypedDict

from ...control.services import Services
from ...control.times import iso
from ...engine.jsondata import Json
from ...engine.scheduler.progress import StepStatus
from ...store import nodes
from .compiling import TEMPLATE_PREFIX, part_step
from .staffing import RoleView, SpaceView, roles_of
from .status import PlanRow, PlanStatus, approved_parts, find_plan
from .tables import orchestrations

_SUMMARY = select(*(column for column in orchestrations.c if column.name not in ("terms", "proposal", "deliverable")))


class PlanSummary(TypedDict):
    id: str
    goal: str
    status: PlanStatus
    awaitsApproval: bool
    reason: str | None
    ticketId: str | None
    templateId: str | None
    runId: str | None
    proposedBy: str
    proposedAt: str
    finishedAt: str | None


class Approval(TypedDict):
    parts: list[str]
    by: str
    at: str


class PartView(TypedDict):
    key: str
    approved: bool
    status: StepStatus | None
    """Of its step; None until the run reaches it, and once the run has been forgotten."""
    error: str | None


class PlanView(PlanSummary):
    plan: dict[str, Json]
    roles: list[RoleView]
    space: SpaceView | None
    parts: list[PartView]
    approvals: list[Approval]
    failedParts: list[str]
    deliverable: Json


def plan_page(
    connection: Connection, workspace: str, filters: dict[str, Json], before: int | None, limit: int
) -> Sequence[PlanRow]:
    """Newest first."""
    number = orchestrations.c.number
    query = _SUMMARY.filter_by(workspace_id=workspace, **filters).order_by(number.desc()).limit(limit)
    return connection.execute(query if before is None else query.where(number < before)).all()


def plan_summary(plan: PlanRow) -> PlanSummary:
    return {
        "id": plan.id,
        "goal": plan.goal,
        "status": plan.status,
        "awaitsApproval": plan.awaits_approval,
        "reason": plan.reason,
        "ticketId": plan.ticket_id,
        "templateId": plan.run_id and f"{TEMPLATE_PREFIX}{plan.id}",
        "runId": plan.run_id,
        "proposedBy": plan.proposed_by,
        "proposedAt": iso(plan.proposed_at),
        "finishedAt": iso(plan.finished_at),
    }


def plan_view(connection: Connection, services: Services, workspace: str, plan_id: str) -> PlanView:
    plan = find_plan(connection, workspace, plan_id)
    steps = {node.step: node for node in nodes.latest_of_each_step(connection, plan.run_id)} if plan.run_id else {}
    approved = approved_parts(plan)

    def part_view(key: str) -> PartView:
        node = steps.get(part_step(key))
        status, error = (node.status, node.error) if node else (None, None)
        return {"key": key, "approved": key in approved, "status": status, "error": error}

    return {
        **plan_summary(plan),
        "plan": plan.proposal,
        "roles": roles_of(connection, plan),
        "space": plan.terms["space"],
        "parts": [part_view(part["key"]) for part in plan.proposal["subTickets"]],
        "approvals": plan.approvals,
        "failedParts": plan.failed_parts,
        "deliverable": plan.deliverable,
    }
