"""Who is calling, and what they may do."""

import hashlib
import hmac
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import Connection, select

from ..engine.errors import Forbidden, NotFound
from ..store.tables.access import tokens
from . import workspaces
from .hub import Hub


class Permission(StrEnum):
    VIEW = "view"
    OPERATE = "start, cancel or retry runs"
    DECIDE = "decide gates"
    EDIT = "change pipelines"
    ADMINISTER = "administer the workspace"


ROLES: dict[str, frozenset[Permission]] = {
    "admin": frozenset(Permission),
    "editor": frozenset({Permission.VIEW, Permission.OPERATE, Permission.EDIT}),
    "operator": frozenset({Permission.VIEW, Permission.OPERATE}),
    "approver": frozenset({Permission.VIEW, Permission.DECIDE}),
    "viewer": frozenset({Permission.VIEW}),
}


@dataclass(frozen=True)
class Caller:
    workspace: str
    name: str
    role: str

    def may(self, permission: Permission) -> bool:
        return permission in ROLES[self.role]

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise Forbidden(f"The token '{self.name}' has the role {self.role}, which may not {permission}.")


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


async def authenticate(hub: Hub, workspace: str, token: str) -> Caller | None:
    """The home's own token is an admin of every workspace; any other is good for one."""
    if not hmac.compare_digest(token.encode(), hub.admin_token.encode()):
        return await hub.database.read(_holder, workspace, token)
    if workspace != workspaces.DEFAULT and not await hub.database.read(workspaces.exists, workspace):
        raise NotFound(f"There is no workspace '{workspace}'.")
    return Caller(workspace, "admin", "admin")


def _holder(connection: Connection, workspace: str, token: str) -> Caller | None:
    query = select(tokens).filter_by(digest=token_digest(token), workspace_id=workspace, revoked_at=None)
    row = connection.execute(query).first()
    return Caller(workspace, row.name, row.role) if row else None
