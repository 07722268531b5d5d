"""The home that a database belongs to, and its workspaces. Nothing crosses from one workspace to another."""

import uuid
from contextvars import copy_context
from dataclasses import replace

from sqlalchemy import Connection

from ...engine.errors import Conflict, Refused
from ...settings import Settings
from ...store import access
from ...store.database import advisory_lock
from ...store.vault import create_private_file
from ..callers import DEFAULT, Caller
from ..hooks import Hooks
from ..outages import NotYet
from . import audit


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


def tie_to_home(connection: Connection, settings: Settings) -> None:
    """By an id that both hold, so that no process works in the wrong folder. A database with no home takes this one."""
    advisory_lock(connection, "home")
    if home_id := access.home_id(connection):
        _require_id(settings, home_id)
    else:
        home_id = create_private_file(settings.id_file, f"{uuid.uuid4().hex}\n".encode()).decode()
        access.set_home_id(connection, home_id)


def require_tied(connection: Connection, settings: Settings) -> None:
    """For a worker, which never makes the tie: its folder may be the one that lacks the shared volume."""
    if not (home_id := access.home_id(connection)):
        raise NotYet("No `stepwell up` has set this database up.")
    _require_id(settings, home_id)


def _require_id(settings: Settings, home_id: str) -> None:
    file = settings.id_file
    # A database inside the home cannot be parted from it.
    if settings.has_own_database or (file.exists() and file.read_text("utf-8-sig", "replace").strip() == home_id):
        return
    raise Refused(
        f"{settings.home} is not the home of this database, so steps would not find their runs' files. "
        "Mount the shared volume there, or set STEPWELL_HOME to where it is. "
        f"If that home is lost for good, write {home_id} into {file} to go on without its files."
    )
