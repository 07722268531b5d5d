"""Rows of a pipeline's locked versions and of its one draft."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, Table, delete, select

from .tables.pipelines import Derived, drafts, versions

SEEDER = "(built in)"
"""The author of a shipped version. No token can have this name."""


@dataclass(frozen=True)
class PipelineVersion:
    template_id: str
    digest: str | None
    """None for a draft that is invalid."""
    format: str
    derived: Derived
    created_at: float
    created_by: str
    source: bytes = b""
    """Left out of lists."""
    number: int | None = None
    """None for the draft."""
    based_on: int | None = None
    restored_from: int | None = None


def draft(connection: Connection, workspace: str, template_id: str, *, source: bool = True) -> PipelineVersion | None:
    return next(_read(connection, _select(drafts, workspace, template_id, source)), None)


def numbered(connection: Connection, workspace: str, template_id: str, number: int | None) -> PipelineVersion | None:
    return next(_read(connection, _select(versions, workspace, template_id, True).filter_by(number=number)), None)


def page(
    connection: Connection, workspace: str, template_id: str, before: int | None, limit: int
) -> list[PipelineVersion]:
    """Newest first."""
    query = _select(versions, workspace, template_id, False).order_by(versions.c.number.desc()).limit(limit)
    return list(_read(connection, query.where(versions.c.number < before) if before else query))


def add(connection: Connection, workspace: str, version: PipelineVersion) -> None:
    """One with no number takes the draft's place."""
    if version.number is None:
        remove_draft(connection, workspace, version.template_id)
    table = versions if version.number else drafts
    row = {name: value for name, value in vars(version).items() if name in table.c}
    connection.execute(table.insert(), row | {"workspace_id": workspace})


def remove_draft(connection: Connection, workspace: str, template_id: str) -> None:
    connection.execute(delete(drafts).filter_by(workspace_id=workspace, template_id=template_id))


def _select(table: Table, workspace: str, template_id: str, source: bool) -> Select[Any]:
    columns = (column for column in table.c if column.name != "workspace_id" and (source or column.name != "source"))
    return select(*columns).filter_by(workspace_id=workspace, template_id=template_id)


def _read(connection: Connection, query: Select[Any]) -> Iterator[PipelineVersion]:
    """By name, since a draft and a version have different columns."""
    return (PipelineVersion(**row) for row in connection.execute(query).mappings().all())
