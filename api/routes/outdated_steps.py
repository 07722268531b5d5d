"""Published steps that no longer fit their bodies."""

from ...control.pipelines.outdated_steps import OutdatedStep, outdated_steps
from ..routing import Page, TheServices, Viewer, workspace_router

router = workspace_router("templates")


@router.get("/outdated-steps")
async def list_outdated_steps(services: TheServices, caller: Viewer) -> Page[OutdatedStep]:
    """Steps of enabled pipelines whose body, as this server has it, has changed or gone since they were published."""
    return {"items": await services.database.read(outdated_steps, services.registry, caller.workspace), "next": None}
