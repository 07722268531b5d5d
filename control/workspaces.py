"""Workspaces. Nothing crosses from one to another."""

import time
from contextvars import copy_context
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from ..engine.errors import Conflict
from ..store.database import insert
from ..store.tables.access import workspaces
from .built_ins import workspaces_to_seed

if TYPE_CHECKING:
    from .hub import Hub

DEFAULT = "default"


def set_up_workspace(connection: Connection, hub: "Hub", workspace: str) -> None:
    """Gives a new workspace, the default one too, what it starts with; and an older one whatever it lacks."""
    from .seeding import seed

    # In a context of its own, so that its entries in the audit log are not taken for the request's.
    copy_context().run(seed, connection, hub, workspace)


def create_workspace(connection: Connection, hub: "Hub", workspace: str) -> None:
    if not _add(connection, hub, workspace):
        raise Conflict(f"There is already a workspace '{workspace}'.")


def ensure_default_workspace(connection: Connection, hub: "Hub") -> None:
    """At each start. It also brings every workspace's built-in pipelines up to date."""
    _add(connection, hub, DEFAULT)
    for workspace in workspaces_to_seed(connection):
        set_up_workspace(connection, hub, workspace)


def _add(connection: Connection, hub: "Hub", workspace: str) -> bool:
    statement = insert(connection, workspaces).values(id=workspace, created_at=time.time())
    if is_new := connection.scalar(statement.on_conflict_do_nothing().returning(workspaces.c.id)) is not None:
        set_up_workspace(connection, hub, workspace)
    return is_new


def all_workspaces(connection: Connection) -> list[str]:
    return list(connection.scalars(select(workspaces.c.id).order_by(workspaces.c.id)))


def exists(connection: Connection, workspace: str) -> bool:
    return connection.scalar(select(workspaces.c.id).filter_by(id=workspace)) is not None
