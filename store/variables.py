"""Rows of variables."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from .database import all_rows, upsert
from .tables.variables import Variable, variables


def of_workspace(connection: Connection, workspace: str, names: Collection[str] | None = None) -> list[Variable]:
    """By name. With `names`, those of them that are set."""
    query = select(variables).filter_by(workspace_id=workspace).order_by(variables.c.name)
    return all_rows(connection, Variable, query if names is None else query.where(variables.c.name.in_(names)))


def put(connection: Connection, variable: Variable) -> None:
    row = variable._asdict()
    upsert(connection, variables, row, {name: row[name] for name in ("value", "updated_at", "updated_by", "authors")})


def remove(connection: Connection, workspace: str, name: str) -> bool:
    return bool(connection.execute(delete(variables).filter_by(workspace_id=workspace, name=name)).rowcount)
