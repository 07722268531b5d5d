"""Deciding gates. Only a POST decides, so no link can."""

from typing import Annotated

from fastapi import Path

from ...control.gates.deciding import Decision, decide
from ...engine.jsondata import Json
from ..routing import Approver, TheServices, workspace_router

router = workspace_router("gates")


@router.post("/runs/{id}/gates/{stepId}")
async def decide_gate(
    services: TheServices, caller: Approver, id: str, step_id: Annotated[str, Path(alias="stepId")], decision: Decision
) -> dict[str, Json]:
    """Answers with the gate's output, once the decision is stored."""
    output: dict[str, Json] = await services.transact(
        decide, services.values, caller.workspace, id, step_id, caller.name, decision
    )
    return output
