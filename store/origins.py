"""Rows that say which source published what."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from .database import all_rows, insert
from .tables.pipelines import Origin, origins


def of_workspace(connection: Connection, /, workspace: str, **filters: str) -> dict[tuple[str, str], Origin]:
    """By kind and name."""
    query = select(origins).filter_by(workspace_id=workspace, **filters).order_by(origins.c.kind, origins.c.name)
    return {(row.kind, row.name): row for row in all_rows(connection, Origin, query)}


def put_all(connection: Connection, rows: Collection[Origin]) -> None:
    if rows:
        statement = insert(connection, origins)
        changed = {name: statement.excluded[name] for name in ("source", "path", "commit", "stamp")}
        statement = statement.on_conflict_do_update(index_elements=origins.primary_key, set_=changed)
        connection.execute(statement, [row._asdict() for row in rows])


def remove(connection: Connection, workspace: str, kind: str, name: str) -> None:
    connection.execute(delete(origins).filter_by(workspace_id=workspace, kind=kind, name=name))
