"""Rows of templates and of their published versions."""

import time
from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, bindparam, select, update

from ..engine.definition import PipelineDefinition
from ..engine.errors import NotFound, suggestion
from .database import insert, serialise
from .tables.templates import templates, versions

Template: TypeAlias = Row[Any]

_BY_ID = select(templates).where(templates.c.workspace_id == bindparam("workspace"), templates.c.id == bindparam("id"))


def by_id(connection: Connection, workspace: str, template_id: str) -> Template | None:
    return connection.execute(_BY_ID, {"workspace": workspace, "id": template_id}).first()


def find(connection: Connection, workspace: str, template_id: str) -> Template:
    if template := by_id(connection, workspace, template_id):
        return template
    hint = suggestion(template_id[:200], connection.scalars(select(templates.c.id).filter_by(workspace_id=workspace)))
    raise NotFound(f"There is no template '{template_id}'. {hint}".rstrip())


def page(connection: Connection, workspace: str, after: str, limit: int) -> Sequence[Template]:
    query = select(templates).filter_by(workspace_id=workspace).where(templates.c.id > after)
    return connection.execute(query.order_by(templates.c.id).limit(limit)).all()


def set_enabled(connection: Connection, workspace: str, template_id: str, enabled: bool) -> Template:
    change = update(templates).filter_by(workspace_id=workspace, id=template_id)
    connection.execute(change.values(enabled=enabled, updated_at=time.time()))
    return find(connection, workspace, template_id)


def publish(
    connection: Connection, workspace: str, definition: PipelineDefinition, digest: str, **version: Any
) -> tuple[Template, bool]:
    """The template, and whether this made a new version. `enabled` in the file only sets a new template's switch."""
    serialise(connection, "template", workspace, definition.id)
    current = by_id(connection, workspace, definition.id)
    if current and current.digest == digest:
        return current, False
    number, now = (current.version or 0) + 1 if current else 1, time.time()
    place = {"workspace_id": workspace, "template_id": definition.id, "number": number}
    connection.execute(versions.insert().values(**place, digest=digest, created_at=now, **version))
    changed = {"name": definition.name or definition.id, "version": number, "digest": digest, "updated_at": now}
    statement = insert(connection, templates).values(
        workspace_id=workspace, id=definition.id, enabled=definition.enabled, built_in=False, **changed
    )
    connection.execute(statement.on_conflict_do_update(index_elements=templates.primary_key, set_=changed))
    return find(connection, workspace, definition.id), True
