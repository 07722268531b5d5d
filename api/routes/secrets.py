"""Secrets go in, and are never read back."""

from pydantic import Field
from typing_extensions import TypedDict

from ...control import secrets
from ...control.times import iso
from ...engine.definition import Spec
from ...engine.errors import NotFound
from ...engine.secret_names import check_new_name, is_secret_name
from ..routing import Admin, Editor, Page, TheHub, workspace_router

router = workspace_router("secrets")


class SecretValue(Spec):
    value: str = Field(max_length=100_000, repr=False)


class NamedSecret(TypedDict):
    name: str


class SecretView(NamedSecret):
    updatedAt: str


@router.get("/secrets")
async def list_secrets(hub: TheHub, caller: Editor) -> Page[SecretView]:
    rows = await hub.database.read(secrets.secret_names, caller.workspace)
    return {"items": [{"name": row.name, "updatedAt": iso(row.updated_at)} for row in rows], "next": None}


@router.put("/secrets/{name}")
async def set_secret(hub: TheHub, caller: Admin, name: str, given: SecretValue) -> NamedSecret:
    """It holds from the next step that starts, in open runs too."""
    check_new_name(name)
    await hub.transact(secrets.set_secret, caller.workspace, name, given.value)
    return {"name": name}


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(hub: TheHub, caller: Admin, name: str) -> None:
    try:
        await hub.transact(secrets.delete_secret, caller.workspace, name)
    except NotFound:
        if is_secret_name(name):
            raise
        raise NotFound("There is no secret of that name.") from None
