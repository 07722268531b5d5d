"""What is above all workspaces."""

from dataclasses import replace

from pydantic import Field
from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...control import audit, secrets, workspaces
from ...control.hub import Hub
from ...engine.definition import Spec
from ..routing import Owner, Page, SignedIn, TheHub, home_router

router = home_router("home")


class WorkspaceRequest(Spec):
    id: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]*$", max_length=63)


class WorkspaceView(TypedDict):
    id: str


class Rotation(TypedDict):
    newKey: bool
    reencrypted: int
    unreadable: int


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


@router.post("/key/rotate")
async def rotate_key(hub: TheHub, caller: Owner) -> Rotation:
    """Encrypts everything again: with a new key in the home's file, or with the first of STEPWELL_SECRET_KEY."""
    is_new, resealed = await secrets.rotate_key(hub, caller)
    return {"newKey": is_new, "reencrypted": resealed.done, "unreadable": resealed.unreadable}
