"""Rows of variables."""

import time
from collections.abc import Collection

from sqlalchemy import Connection, delete, select

from ..engine.jsondata import Json
from .database import all_rows, upsert
from .tables.variables import Variable, variables


def of_workspace(connection: Connection, workspace: str, names: Collection[str] | None = None) -> list[Variable]:
    """By name. With `names`, those of them that are set."""
    query = select(variables).filter_by(workspace_id=workspace).order_by(variables.c.name)
    return all_rows(connection, Variable, query if names is None else query.where(variables.c.name.in_(names)))


def put(connection: Connection, workspace: str, name: str, value: Json, by: str) -> None:
    changed = {"value": value, "updated_at": time.time(), "updated_by": by}
    upsert(connection, variables, {"workspace_id": workspace, "name": name, **changed}, changed)


def remove(connection: Connection, workspace: str, name: str) -> bool:
    return bool(connection.execute(delete(variables).filter_by(workspace_id=workspace, name=name)).rowcount)
