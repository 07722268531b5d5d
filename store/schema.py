"""Brings a database up to this release's schema."""

import pkgutil
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

from ..engine.errors import Refused
from . import migrations
from .database import advisory_lock
from .migrations import versions

if TYPE_CHECKING:
    from alembic.config import Config


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", migrations.__path__[0].replace("%", "%%"))
    return config


def upgrade(connection: Connection) -> None:
    """Revisions are numbered, and their files are named `rNNNN_what.py`, so an up-to-date store needs no Alembic."""
    advisory_lock(connection, "schema")
    known = {module.name.partition("_")[0].removeprefix("r") for module in pkgutil.iter_modules(versions.__path__)}
    current = None
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if current and current not in known:
        raise Refused(f"The database has schema {current}, from a newer Stepwell than this one. Upgrade Stepwell.")
    if current != max(known):
        from alembic.command import upgrade as run_upgrade

        run_upgrade(alembic_config(connection), "head")
