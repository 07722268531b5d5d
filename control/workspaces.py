"""Workspaces. Nothing crosses from one to another."""

import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from ..engine.errors import Conflict
from ..store.database import insert
from ..store.tables.access import workspaces

if TYPE_CHECKING:
    from .hub import Hub

DEFAULT = "default"


def set_up_workspace(connection: Connection, hub: "Hub", workspace: str) -> None:
    """Gives a new workspace, the default one too, what it starts with. Runs in the transaction that creates it."""


def create_workspace(connection: Connection, hub: "Hub", workspace: str) -> None:
    if not _add(connection, hub, workspace):
        raise Conflict(f"There is already a workspace '{workspace}'.")


def ensure_default_workspace(connection: Connection, hub: "Hub") -> None:
    _add(connection, hub, DEFAULT)


def _add(connection: Connection, hub: "Hub", workspace: str) -> bool:
    statement = insert(connection, workspaces).values(id=workspace, created_at=time.time())
    if is_new := connection.scalar(statement.on_conflict_do_nothing().returning(workspaces.c.id)) is not None:
        set_up_workspace(connection, hub, workspace)
    return is_new


def all_workspaces(connection: Connection) -> list[str]:
    return list(connection.scalars(select(workspaces.c.id).order_by(workspaces.c.id)))


def exists(connection: Connection, workspace: str) -> bool:
    return connection.scalar(select(workspaces.c.id).filter_by(id=workspace)) is not None
