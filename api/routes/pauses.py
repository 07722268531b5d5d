"""Pausing and resuming a pipeline or a workspace."""

from pydantic import Field

from ...control.runs import pausing
from ...control.runs.pausing import ListedPause, Resumed
from ...engine.definition import Key, Spec
from ..routing import Operator, Page, TheServices, Viewer, workspace_router

router = workspace_router("runs")


class ResumeRequest(Spec):
    template_id: Key | None = Field(default=None, description="Without it, the whole workspace.")


class PauseRequest(ResumeRequest):
    reason: str | None = Field(default=None, pattern=r"^[^\x00]*$", max_length=500)


@router.get("/pauses")
async def list_pauses(services: TheServices, caller: Viewer) -> Page[ListedPause]:
    return {"items": await services.database.read(pausing.all_pauses, caller.workspace), "next": None}


@router.post("/pause")
async def pause(services: TheServices, caller: Operator, request: PauseRequest | None = None) -> ListedPause:
    """Runs are still accepted, and wait as `queued`. Those that have begun go on."""
    given = request or PauseRequest()
    return await services.transact(pausing.pause, services.vault, caller, given.template_id, given.reason)


@router.post("/resume")
async def resume(services: TheServices, caller: Operator, request: ResumeRequest | None = None) -> Resumed:
    """Lets the runs that waited begin, oldest first. A pipeline's pause and the workspace's each need their own."""
    return await services.transact(pausing.resume, caller, request.template_id if request else None)
