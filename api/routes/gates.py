"""What is waiting for a person, and deciding it. Only POST decides, so a link's preview never can."""

from typing import Annotated

from fastapi import Path, Query

from ...control.gates.deciding import Decision, decide
from ...control.gates.views import GateView, waiting_gates
from ...engine.jsondata import Json
from ..routing import Approver, Limit, Page, TheServices, Viewer, page_of, workspace_router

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


@router.post("/runs/{id}/gates/{stepId}")
async def decide_gate(
    services: TheServices, caller: Approver, id: str, step_id: Annotated[str, Path(alias="stepId")], decision: Decision
) -> dict[str, Json]:
    """Answers with the gate's output, once the decision is stored."""
    output: dict[str, Json] = await services.transact(
        decide, services.values, caller.workspace, id, step_id, caller.name, decision
    )
    return output
