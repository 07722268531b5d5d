"""Secrets go in, and are never read back."""

from pydantic import Field
from typing_extensions import TypedDict

from ...control.access import secrets
from ...engine.definition import Spec
from ...engine.durations import iso
from ...store.vault import secret_names
from ..routing import Admin, Editor, Page, TheServices, workspace_router

router = workspace_router("secrets")


class SecretValue(Spec):
    value: str = Field(max_length=100_000, repr=False)


class NamedSecret(TypedDict):
    name: str


class SecretView(NamedSecret):
    updatedAt: str


@router.get("/secrets")
async def list_secrets(services: TheServices, caller: Editor) -> Page[SecretView]:
    rows = await services.database.read(secret_names, caller.workspace)
    return {"items": [{"name": row.name, "updatedAt": iso(row.updated_at)} for row in rows], "next": None}


@router.put("/secrets/{name}")
async def set_secret(services: TheServices, caller: Admin, name: str, given: SecretValue) -> NamedSecret:
    """It holds from the next step that starts, in open runs too."""
    await services.transact(secrets.set_secret, services.vault, caller.workspace, name, given.value)
    return {"name": name}


@router.delete("/secrets/{name}", status_code=204)
async def delete_secret(services: TheServices, caller: Admin, name: str) -> None:
    await services.transact(secrets.delete_secret, caller.workspace, name)
