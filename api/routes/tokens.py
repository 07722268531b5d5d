"""Who may call a workspace."""

from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from ...control.access import tokens
from ...control.callers import ROLES
from ...control.times import iso
from ...engine.definition import Spec
from ...store import access
from ...store.tables.access import Token
from ..routing import Admin, Page, TheServices, Viewer, workspace_router

router = workspace_router("access")


class TokenRequest(Spec):
    name: str = Field(pattern=r"^\w( ?[\w.@+'-])*$", max_length=128, description="A person, as gates name them.")
    role: Literal["admin", "editor", "operator", "approver", "viewer"]


class TokenView(TypedDict):
    name: str
    role: str
    createdAt: str


class NewToken(TokenView):
    token: str


class CallerView(TypedDict):
    workspace: str
    name: str
    role: str
    permissions: list[str]


def _token_view(token: Token) -> TokenView:
    return {"name": token.name, "role": token.role, "createdAt": iso(token.created_at)}


@router.get("/me")
async def get_caller(caller: Viewer) -> CallerView:
    permissions = sorted(permission.name.lower() for permission in ROLES[caller.role])
    return {"workspace": caller.workspace, "name": caller.name, "role": caller.role, "permissions": permissions}


@router.get("/tokens")
async def list_tokens(services: TheServices, caller: Admin) -> Page[TokenView]:
    rows = await services.database.read(access.live_tokens, caller.workspace)
    return {"items": [_token_view(row) for row in rows], "next": None}


@router.post("/tokens", status_code=201)
async def create_token(services: TheServices, caller: Admin, given: TokenRequest) -> NewToken:
    """This is the only time that the token is shown."""
    row, token = await services.transact(tokens.create_token, caller.workspace, given.name, given.role)
    return {**_token_view(row), "token": token}


@router.delete("/tokens/{name}", status_code=204)
async def revoke_token(services: TheServices, caller: Admin, name: str) -> None:
    await services.transact(tokens.revoke_token, caller.workspace, name)
