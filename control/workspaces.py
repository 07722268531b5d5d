"""Workspaces. Nothing crosses from one to another."""

import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from ..store.database import insert
from ..store.tables.access import workspaces

if TYPE_CHECKING:
    from .hub import Hub

DEFAULT = "default"


def ensure_default_workspace(connection: Connection, hub: "Hub") -> None:
    connection.execute(
        insert(connection, workspaces).values(id=DEFAULT, created_at=time.time()).on_conflict_do_nothing()
    )


def all_workspaces(connection: Connection) -> list[str]:
    return list(connection.scalars(select(workspaces.c.id).order_by(workspaces.c.id)))


def exists(connection: Connection, workspace: str) -> bool:
    return connection.scalar(select(workspaces.c.id).filter_by(id=workspace)) is not None
