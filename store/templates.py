"""Rows of templates: the catalogue."""

import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from ..engine.errors import NotFound, suggestion
from ..engine.plan import LockedVersion
from .database import advisory_lock, all_rows, first_row, upsert
from .tables.templates import drafts, plans, templates


class Template(NamedTuple):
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


_HAS_DRAFT = exists().where(drafts.c.workspace_id == templates.c.workspace_id, drafts.c.template_id == templates.c.id)
_ALL = select(templates, _HAS_DRAFT.label("has_draft")).where(templates.c.workspace_id == bindparam("workspace"))
_BY_ID = _ALL.where(templates.c.id == bindparam("id"))


def by_id(connection: Connection, workspace: str, template_id: str) -> Template | None:
    return first_row(connection, Template, _BY_ID, workspace=workspace, id=template_id)


def locked(connection: Connection, workspace: str, template_id: str) -> Template | None:
    """No other transaction changes it, its draft or its versions until this one ends."""
    advisory_lock(connection, "template", workspace, template_id)
    return by_id(connection, workspace, template_id)


def find(connection: Connection, workspace: str, template_id: str) -> Template:
    if template := by_id(connection, workspace, template_id):
        return template
    hint = suggestion(template_id[:200], connection.scalars(select(templates.c.id).filter_by(workspace_id=workspace)))
    raise NotFound(f"There is no template '{template_id}'. {hint}".rstrip())


def page(connection: Connection, workspace: str, after: str, limit: int) -> list[Template]:
    query = _ALL.where(templates.c.id > after).order_by(templates.c.id).limit(limit)
    return all_rows(connection, Template, query, workspace=workspace)


def enabled_versions(connection: Connection, workspace: str | None) -> Iterator[tuple[str, str, LockedVersion]]:
    """The workspace, id and published version of each enabled template, in one workspace or in all."""
    its_plan = (plans.c.workspace_id == templates.c.workspace_id) & (plans.c.digest == templates.c.digest)
    query = select(templates.c.workspace_id, templates.c.id, plans.c.locked).join(plans, its_plan)
    query = query.where(templates.c.enabled).order_by(templates.c.workspace_id, templates.c.id)
    if workspace:
        query = query.where(templates.c.workspace_id == workspace)
    yield from connection.execute(query.execution_options(yield_per=100))


def set_enabled(connection: Connection, workspace: str, template_id: str, enabled: bool) -> Template:
    locked(connection, workspace, template_id)
    change = update(templates).filter_by(workspace_id=workspace, id=template_id)
    connection.execute(change.values(enabled=enabled, updated_at=time.time()))
    return find(connection, workspace, template_id)


def revise(connection: Connection, workspace: str, template_id: str, **columns: Any) -> Template:
    """Makes or changes the row, and gives it a new revision."""
    changed = {"revision": secrets.token_hex(8), "updated_at": time.time(), **columns}
    new = {"workspace_id": workspace, "id": template_id, "name": template_id, "enabled": True, "built_in": False}
    upsert(connection, templates, new | changed, changed)
    return find(connection, workspace, template_id)


def remove(connection: Connection, workspace: str, template_id: str) -> None:
    connection.execute(delete(templates).filter_by(workspace_id=workspace, id=template_id))
