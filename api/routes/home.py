"""What is above all workspaces."""

from pydantic import Field
from typing_extensions import TypedDict

from ...control import workspaces
from ...engine.definition import Spec
from ..routing import Owner, Page, SignedIn, TheHub, home_router

router = home_router("home")


class WorkspaceRequest(Spec):
    id: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=63)


class WorkspaceView(TypedDict):
    id: str


@router.get("/workspaces")
async def list_workspaces(hub: TheHub, caller: SignedIn) -> Page[WorkspaceView]:
    """Those that the token is good for."""
    names = await hub.database.read(workspaces.all_workspaces) if caller.owns_home else [caller.workspace]
    return {"items": [{"id": name} for name in names], "next": None}


@router.post("/workspaces", status_code=201)
async def create_workspace(hub: TheHub, caller: Owner, given: WorkspaceRequest) -> WorkspaceView:
    await hub.transact(workspaces.create_workspace, given.id)
    return {"id": given.id}
