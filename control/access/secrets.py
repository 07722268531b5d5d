"""Setting and removing secrets, and replacing their key. Nothing here reads one back."""

import asyncio
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from ...engine.errors import NotFound, Refused, suggestion
from ...store.resealing import Resealed, reseal_all
from ...store.tables.access import secrets
from ..callers import Caller
from ..services import Services
from . import audit


def secret_names(connection: Connection, workspace: str) -> Sequence[Row[Any, Any]]:
    query = select(secrets.c.name, secrets.c.updated_at).filter_by(workspace_id=workspace)
    return connection.execute(query.order_by(secrets.c.name)).all()


def set_secret(connection: Connection, services: Services, workspace: str, name: str, value: str) -> None:
    if not value.strip():
        raise Refused(f"The value for {name} is empty, so nothing was changed. To remove the secret, delete it.")
    services.vault.put_secret(connection, workspace, name, value)


def delete_secret(connection: Connection, services: Services, workspace: str, name: str) -> None:
    if not connection.execute(delete(secrets).filter_by(workspace_id=workspace, name=name)).rowcount:
        hint = suggestion(name[:200], (row.name for row in secret_names(connection, workspace)))
        raise NotFound(f"There is no secret '{name}'. {hint}".rstrip())


async def rotate_key(services: Services, caller: Caller) -> tuple[bool, Resealed]:
    """Whether it made a key, which it cannot do for the environment, and what it encrypted again."""
    is_new = await asyncio.to_thread(services.vault.add_key)
    resealed = await asyncio.to_thread(reseal_all, services.database, services.vault)
    await services.database.write(
        lambda connection: audit.record(connection, caller, "rotate_key", "key", newKey=is_new)
    )
    return is_new, resealed
