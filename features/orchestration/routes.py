"""Proposing plans, and deciding them. No body can approve a plan: only a token that may decide gates."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from ...api.routes.runs import DedupeKey
from ...api.routing import Approver, Limit, NumberCursor, Operator, Page, TheServices, Viewer, page_of, workspace_router
from ...control.callers import person
from ...engine.definition import Spec
from ..tickets.models import Text
from . import service, tables
from .models import PARTS, PlanKey, PlanStatus, PlanSummary, PlanView, Proposal, Terms

router = workspace_router("plans")


class PlanRequest(Terms):
    plan: Proposal
    dedupe_key: DedupeKey | None = None


class PlanApproval(Spec):
    parts: list[PlanKey] | None = Field(default=None, min_length=1, max_length=PARTS, description="Omitted: all.")


class PlanEnding(Spec):
    reason: Text | None = None


@router.post("/plans")
async def propose_plan(services: TheServices, caller: Operator, request: PlanRequest) -> PlanView:
    """Nothing runs until it is approved."""
    plan_id = await services.transact(
        service.propose, services, person(caller, request.dedupe_key), request.plan, request
    )
    return await services.database.read(service.plan_view, caller.workspace, plan_id)


@router.get("/plans")
async def list_plans(
    services: TheServices,
    caller: Viewer,
    status: PlanStatus | None = None,
    awaits_approval: Annotated[bool | None, Query(alias="awaitsApproval")] = None,
    limit: Limit = 50,
    cursor: NumberCursor = None,
) -> Page[PlanSummary]:
    """Newest first."""
    given = (("status", status), ("awaits_approval", awaits_approval))
    filters = {name: value for name, value in given if value is not None}
    rows = await services.database.read(tables.page, caller.workspace, filters, cursor, limit + 1)
    return page_of(rows, limit, service.plan_summary, lambda row: row.number)


@router.get("/plans/{id}")
async def get_plan(services: TheServices, caller: Viewer, id: str) -> PlanView:
    return await services.database.read(service.plan_view, caller.workspace, id)


@router.post("/plans/{id}/approve")
async def approve_plan(
    services: TheServices, caller: Approver, id: str, request: PlanApproval | None = None
) -> PlanView:
    """The first approval compiles the plan and starts it. Later ones release further parts."""
    await services.transact(service.approve, services, caller, id, request.parts if request else None)
    return await services.database.read(service.plan_view, caller.workspace, id)


@router.post("/plans/{id}/reject")
async def reject_plan(services: TheServices, caller: Approver, id: str, request: PlanEnding | None = None) -> PlanView:
    """For a plan with a part that awaits approval. Its run, if it has one, is cancelled."""
    await services.transact(service.end, services, caller, id, "rejected", request.reason if request else None)
    return await services.database.read(service.plan_view, caller.workspace, id)


@router.post("/plans/{id}/cancel")
async def cancel_plan(services: TheServices, caller: Operator, id: str, request: PlanEnding | None = None) -> PlanView:
    await services.transact(service.end, services, caller, id, "cancelled", request.reason if request else None)
    return await services.database.read(service.plan_view, caller.workspace, id)
