"""Showing gates."""

from typing import Annotated

from fastapi import Query

from ...control.gates.views import GateView, waiting_gates
from ..routing import Limit, Page, TheServices, Viewer, page_of, workspace_router

router = workspace_router("gates")


@router.get("/gates")
async def list_gates(
    services: TheServices,
    caller: Viewer,
    run_id: Annotated[str | None, Query(alias="runId")] = None,
    limit: Limit = 200,
    cursor: Annotated[str, Query(pattern=r"^[0-9]+(\.[0-9]+)?_")] = "0_",
) -> Page[GateView]:
    """Oldest first. For a run, those of its child runs too."""
    opened_at, _, gate_id = cursor.partition("_")
    rows = await services.database.read(
        waiting_gates,
        services.vault,
        services.registry,
        caller.workspace,
        run_id,
        (float(opened_at), gate_id),
        limit + 1,
    )
    return page_of(rows, limit, lambda row: row[1], lambda row: "_".join(map(str, row[0])))
