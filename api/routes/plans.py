"""Proposing plans, and deciding them. No body can approve a plan: only a token that may decide gates."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from ...activities.orchestration import PARTS, PlanKey, Proposal, Terms
from ...activities.tickets import Text
from ...control import orchestration
from ...control.acting import person
from ...control.orchestration_status import PlanStatus
from ...control.orchestration_views import PlanSummary, PlanView, plan_page, plan_summary, plan_view
from ...engine.definition import Spec
from ..routing import Approver, Limit, NumberCursor, Operator, Page, TheHub, Viewer, page_of, workspace_router
from .runs import DedupeKey

router = workspace_router("plans")


class PlanRequest(Terms):
    plan: Proposal
    dedupe_key: DedupeKey | None = None


class PlanApproval(Spec):
    parts: list[PlanKey] | None = Field(default=None, min_length=1, max_length=PARTS, description="Omitted: all.")


class PlanEnding(Spec):
    reason: Text | None = None


@router.post("/plans")
async def propose_plan(hub: TheHub, caller: Operator, request: PlanRequest) -> PlanView:
    """Nothing runs until it is approved."""
    plan_id = await hub.transact(orchestration.propose, person(caller, request.dedupe_key), request.plan, request)
    return await hub.look(plan_view, caller.workspace, plan_id)


@router.get("/plans")
async def list_plans(
    hub: TheHub,
    caller: Viewer,
    status: PlanStatus | None = None,
    awaits_approval: Annotated[bool | None, Query(alias="awaitsApproval")] = None,
    limit: Limit = 50,
    cursor: NumberCursor = None,
) -> Page[PlanSummary]:
    """Newest first."""
    given = (("status", status), ("awaits_approval", awaits_approval))
    filters = {name: value for name, value in given if value is not None}
    rows = await hub.database.read(plan_page, caller.workspace, filters, cursor, limit + 1)
    return page_of(rows, limit, plan_summary, lambda row: row.number)


@router.get("/plans/{id}")
async def get_plan(hub: TheHub, caller: Viewer, id: str) -> PlanView:
    return await hub.look(plan_view, caller.workspace, id)


@router.post("/plans/{id}/approve")
async def approve_plan(hub: TheHub, caller: Approver, id: str, request: PlanApproval | None = None) -> PlanView:
    """The first approval compiles the plan and starts it. Later ones release further parts."""
    await hub.transact(orchestration.approve, caller, id, request.parts if request else None)
    return await hub.look(plan_view, caller.workspace, id)


@router.post("/plans/{id}/reject")
async def reject_plan(hub: TheHub, caller: Approver, id: str, request: PlanEnding | None = None) -> PlanView:
    """For a plan with a part that awaits approval. Its run, if it has one, is cancelled."""
    await hub.transact(orchestration.end, caller, id, "rejected", request.reason if request else None)
    return await hub.look(plan_view, caller.workspace, id)


@router.post("/plans/{id}/cancel")
async def cancel_plan(hub: TheHub, caller: Operator, id: str, request: PlanEnding | None = None) -> PlanView:
    await hub.transact(orchestration.end, caller, id, "cancelled", request.reason if request else None)
    return await hub.look(plan_view, caller.workspace, id)
