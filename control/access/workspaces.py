"""Workspaces. Nothing crosses from one to another."""

from contextvars import copy_context
from dataclasses import replace

from sqlalchemy import Connection

from ...engine.errors import Conflict
from ...store import access
from ..callers import Caller
from ..hooks import Hooks
from . import audit

DEFAULT = "default"


def create_workspace(connection: Connection, hooks: Hooks, workspace: str, by: Caller | None = None) -> None:
    if not _add(connection, hooks, workspace):
        raise Conflict(f"There is already a workspace '{workspace}'.")
    if by:
        audit.record(connection, replace(by, workspace=workspace), "create_workspace", "workspace")


def ensure_default_workspace(connection: Connection, hooks: Hooks) -> None:
    """At each start."""
    _add(connection, hooks, DEFAULT)
    for opened in hooks.store_opened:
        opened(connection)


def _add(connection: Connection, hooks: Hooks, workspace: str) -> bool:
    if is_new := access.add_workspace(connection, workspace):
        for created in hooks.workspace_created:
            # In a context of its own, so that its entries in the audit log are not taken for the request's.
            copy_context().run(created, connection, workspace)
    return is_new
