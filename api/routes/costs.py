"""What a workspace has spent, and its monthly budget."""

from datetime import UTC, date, datetime
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...control.runs import budgets
from ...engine.definition import Spec
from ...engine.errors import Refused
from ...store import costs
from ..routing import Admin, Page, TheServices, Viewer, workspace_router

router = workspace_router("costs")

_COLUMNS = {"day": "day", "template": "template_id", "model": "model", "agent": "agent_id"}


class CostView(TypedDict):
    day: str | None
    templateId: str | None
    model: str | None
    agentId: str | None
    calls: int
    unpricedCalls: int
    inputTokens: int
    outputTokens: int
    tokens: int
    costUsd: float | None
    knownCostUsd: float


class BudgetView(TypedDict):
    month: str
    monthlyUsd: float | None
    spentUsd: float


class BudgetRequest(Spec):
    monthly_usd: Annotated[float, Field(ge=0, le=budgets.LARGEST_USD, strict=True)] | None


def _cost(row: costs.ChargeGroup) -> CostView:
    group, known = row.key, costs.to_usd(row.nanos)
    return {
        "day": group.get("day"),
        "templateId": group.get("template_id"),
        "model": group.get("model"),
        "agentId": group.get("agent_id"),
        "calls": row.calls,
        "unpricedCalls": row.calls - row.priced,
        "inputTokens": row.input_tokens,
        "outputTokens": row.output_tokens,
        "tokens": row.input_tokens + row.output_tokens,
        "costUsd": known if row.calls == row.priced else None,
        "knownCostUsd": known,
    }


def _budget(connection: Connection, workspace: str) -> BudgetView:
    budget = budgets.budget_of_month(connection, workspace)
    return {
        "month": budgets.this_month(),
        "monthlyUsd": costs.to_usd(budget.limit) if budget else None,
        "spentUsd": costs.to_usd(budgets.spent_this_month(connection, workspace)),
    }


@router.get("/costs")
async def list_costs(
    services: TheServices,
    caller: Viewer,
    by: Annotated[list[Literal["day", "template", "model", "agent"]] | None, Query()] = None,
    since: date | None = None,
    until: date | None = None,
) -> Page[CostView]:
    """Totals, by day unless `by` says otherwise. Days are in UTC, both ends count, and the default is this month."""
    until = until or datetime.now(UTC).date()
    since = since or until.replace(day=1)
    if since > until:
        raise Refused(f"`since` ({since}) is after `until` ({until}).")
    columns = [_COLUMNS[name] for name in dict.fromkeys(by or ["day"])]
    rows = await services.database.read(costs.grouped, caller.workspace, columns, since.isoformat(), until.isoformat())
    return {"items": [_cost(row) for row in rows], "next": None}


@router.get("/budget")
async def get_budget(services: TheServices, caller: Viewer) -> BudgetView:
    return await services.database.read(_budget, caller.workspace)


@router.put("/budget")
async def put_budget(services: TheServices, caller: Admin, request: BudgetRequest) -> BudgetView:
    """Null removes the budget, and 0 stops all model calls."""
    await services.transact(budgets.set_monthly_budget, caller.workspace, request.monthly_usd)
    return await services.database.read(_budget, caller.workspace)
