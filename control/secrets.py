"""Setting and removing a workspace's secrets. Nothing here reads one back."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from ..engine.errors import NotFound, Refused, suggestion
from ..store.tables.access import secrets
from .hub import Hub


def secret_names(connection: Connection, workspace: str) -> Sequence[Row[Any, Any]]:
    query = select(secrets.c.name, secrets.c.updated_at).filter_by(workspace_id=workspace)
    return connection.execute(query.order_by(secrets.c.name)).all()


def set_secret(connection: Connection, hub: Hub, workspace: str, name: str, value: str) -> None:
    if not value.strip():
        raise Refused(f"The value for {name} is empty, so nothing was changed. To remove the secret, delete it.")
    hub.vault.put_secret(connection, workspace, name, value)


def delete_secret(connection: Connection, hub: Hub, workspace: str, name: str) -> None:
    if not connection.execute(delete(secrets).filter_by(workspace_id=workspace, name=name)).rowcount:
        hint = suggestion(name[:200], (row.name for row in secret_names(connection, workspace)))
        raise NotFound(f"There is no secret '{name}'. {hint}".rstrip())
