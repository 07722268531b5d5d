"""Workspaces. Nothing crosses from one to another."""

import time
from contextvars import copy_context

from sqlalchemy import Connection, select

from ...engine.errors import Conflict
from ...store.database import insert
from ...store.tables.access import workspaces
from ..hooks import Hooks

DEFAULT = "default"


def create_workspace(connection: Connection, hooks: Hooks, workspace: str) -> None:
    if not _add(connection, hooks, workspace):
        raise Conflict(f"There is already a workspace '{workspace}'.")


def ensure_default_workspace(connection: Connection, hooks: Hooks) -> None:
    """At each start."""
    _add(connection, hooks, DEFAULT)
    for opened in hooks.store_opened:
        opened(connection)


def _add(connection: Connection, hooks: Hooks, workspace: str) -> bool:
    statement = insert(connection, workspaces).values(id=workspace, created_at=time.time())
    if is_new := connection.scalar(statement.on_conflict_do_nothing().returning(workspaces.c.id)) is not None:
        for created in hooks.workspace_created:
            # In a context of its own, so that its entries in the audit log are not taken for the request's.
            copy_context().run(created, connection, workspace)
    return is_new


def all_workspaces(connection: Connection) -> list[str]:
    return list(connection.scalars(select(workspaces.c.id).order_by(workspaces.c.id)))


def exists(connection: Connection, workspace: str) -> bool:
    return connection.scalar(select(workspaces.c.id).filter_by(id=workspace)) is not None
