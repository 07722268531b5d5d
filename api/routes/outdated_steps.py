"""Published steps that no longer fit their bodies."""

from ...control.outdated_steps import OutdatedStep, outdated_steps
from ..routing import Page, TheHub, Viewer, workspace_router

router = workspace_router("templates")


@router.get("/outdated-steps")
async def list_outdated_steps(hub: TheHub, caller: Viewer) -> Page[OutdatedStep]:
    """Steps of enabled pipelines whose body, as this server has it, has changed or gone since they were published."""
    return {"items": await hub.database.read(outdated_steps, hub.registry, caller.workspace), "next": None}
