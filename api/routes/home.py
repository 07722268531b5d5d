"""What is above all workspaces."""

from dataclasses import replace

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...control import audit, workspaces
from ...control.hub import Hub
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
    def create(connection: Connection, hub: Hub) -> None:
        workspaces.create_workspace(connection, hub, given.id)
        audit.record(connection, replace(caller, workspace=given.id), "create_workspace", "workspace")

    await hub.transact(create)
    return {"id": given.id}
