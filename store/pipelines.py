"""Rows of stored pipelines, which the API and the schema call templates."""

import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from ..engine.compiled import LockedVersion
from ..engine.errors import NotFound, suggestion
from .database import advisory_lock, all_rows, first_row, upsert
from .tables.access import Authors
from .tables.pipelines import drafts, locked_versions, pipelines, versions


class StoredPipeline(NamedTuple):
    """A row of `templates`, and whether it has a draft."""

    workspace_id: str
    id: str
    name: str
    enabled: bool
    built_in: bool
    version: int | None
    digest: str | None
    revision: str
    updated_at: float
    has_draft: bool


_HAS_DRAFT = exists().where(drafts.c.workspace_id == pipelines.c.workspace_id, drafts.c.template_id == pipelines.c.id)
_ALL = select(pipelines, _HAS_DRAFT.label("has_draft")).where(pipelines.c.workspace_id == bindparam("workspace"))
_BY_ID = _ALL.where(pipelines.c.id == bindparam("id"))


def by_id(connection: Connection, workspace: str, template_id: str) -> StoredPipeline | None:
    return first_row(connection, StoredPipeline, _BY_ID, workspace=workspace, id=template_id)


def locked(connection: Connection, workspace: str, template_id: str) -> StoredPipeline | None:
    """No other transaction changes it, its draft or its versions until this one ends."""
    advisory_lock(connection, "template", workspace, template_id)
    return by_id(connection, workspace, template_id)


def find(connection: Connection, workspace: str, template_id: str) -> StoredPipeline:
    if pipeline := by_id(connection, workspace, template_id):
        return pipeline
    hint = suggestion(template_id[:200], connection.scalars(select(pipelines.c.id).filter_by(workspace_id=workspace)))
    raise NotFound(f"There is no template '{template_id}'. {hint}".rstrip())


def page(connection: Connection, workspace: str, after: str, limit: int) -> list[StoredPipeline]:
    query = _ALL.where(pipelines.c.id > after).order_by(pipelines.c.id).limit(limit)
    return all_rows(connection, StoredPipeline, query, workspace=workspace)


def enabled_versions(
    connection: Connection, workspace: str | None
) -> Iterator[tuple[str, str, LockedVersion, Authors]]:
    """The workspace, id, published version and authors of each enabled pipeline, in one workspace or in all."""
    is_published = (locked_versions.c.workspace_id == pipelines.c.workspace_id) & (
        locked_versions.c.digest == pipelines.c.digest
    )
    its_version = select(versions.c.authors).filter_by(
        workspace_id=pipelines.c.workspace_id, template_id=pipelines.c.id, number=pipelines.c.version
    )
    columns = pipelines.c.workspace_id, pipelines.c.id, locked_versions.c.locked, its_version.scalar_subquery()
    query = select(*columns).join_from(pipelines, locked_versions, is_published)
    query = query.where(pipelines.c.enabled).order_by(pipelines.c.workspace_id, pipelines.c.id)
    if workspace:
        query = query.where(pipelines.c.workspace_id == workspace)
    yield from connection.execute(query.execution_options(yield_per=100))


def set_enabled(connection: Connection, workspace: str, template_id: str, enabled: bool) -> StoredPipeline:
    locked(connection, workspace, template_id)
    change = update(pipelines).filter_by(workspace_id=workspace, id=template_id)
    connection.execute(change.values(enabled=enabled, updated_at=time.time()))
    return find(connection, workspace, template_id)


def revise(connection: Connection, workspace: str, template_id: str, **columns: Any) -> StoredPipeline:
    """Makes or changes the row, and gives it a new revision."""
    changed = {"revision": secrets.token_hex(8), "updated_at": time.time(), **columns}
    new = {"workspace_id": workspace, "id": template_id, "name": template_id, "enabled": True, "built_in": False}
    upsert(connection, pipelines, new | changed, changed)
    return find(connection, workspace, template_id)


def remove(connection: Connection, workspace: str, template_id: str) -> None:
    connection.execute(delete(pipelines).filter_by(workspace_id=workspace, id=template_id))
