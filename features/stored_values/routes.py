"""Stored values. Only editors see them, since pieces keep what services tell them there."""

from typing import Annotated

from fastapi import Depends, Query

from ...api.routing import Editor, Limit, Page, TheServices, workspace_router
from ...api.version_views import Revision
from ...engine.definition import Spec
from ...engine.jsondata import Json
from . import service
from .models import KEY_CHARS, StoredValueView

router = workspace_router("stored values")

TemplateId = Annotated[str | None, Query(alias="templateId", max_length=256, pattern=r"^[^\x00]+$")]


class NewStoredValue(Spec):
    value: Json


async def _address(
    # In the query, since a key may hold a slash, or be two dots.
    key: Annotated[str, Query(min_length=1, max_length=KEY_CHARS)],
    template_id: TemplateId = None,
    unlisted: Annotated[bool, Query(description="The value of the runs of files and drafts.")] = False,
) -> service.Address:
    return service.Address(key, template_id, unlisted)


Address = Annotated[service.Address, Depends(_address)]


@router.get("/store")
async def list_stored_values(
    services: TheServices, caller: Editor, template_id: TemplateId = None, cursor: str | None = None, limit: Limit = 100
) -> Page[StoredValueView]:
    """The workspace's own and those of all its pipelines, or those of one pipeline."""
    read = services.database.read
    items, following = await read(service.page_of_values, services, caller.workspace, template_id, cursor, limit)
    return {"items": items, "next": following}


@router.get("/store/value")
async def get_stored_value(services: TheServices, caller: Editor, address: Address) -> StoredValueView:
    """Without `templateId`, the key is one of the whole workspace."""
    return await services.database.read(service.shown_value, services, caller.workspace, address)


@router.put("/store/value")
async def set_stored_value(
    services: TheServices, caller: Editor, address: Address, given: NewStoredValue, revision: Revision
) -> StoredValueView:
    return await services.transact(service.set_value, services, caller, address, given.value, revision)


@router.delete("/store/value", status_code=204)
async def delete_stored_value(services: TheServices, caller: Editor, address: Address, revision: Revision) -> None:
    await services.transact(service.delete_value, services, caller, address, revision)
