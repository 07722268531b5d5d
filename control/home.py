"""Ties a home to its database by an id that both hold, so that no process works in the wrong folder."""

import uuid

from sqlalchemy import Connection

from ..engine.errors import Refused
from ..settings import Settings
from ..store import access
from ..store.database import advisory_lock
from ..store.vault import create_private_file
from .outages import NotYet


def tie_to_home(connection: Connection, settings: Settings) -> None:
    """A database that has no home yet takes this one."""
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
