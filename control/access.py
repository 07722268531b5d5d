"""Who is calling, and what they may do."""

import hashlib
import hmac
from dataclasses import dataclass, replace
from enum import StrEnum

from sqlalchemy import Connection, select

from ..engine.errors import Forbidden, NotFound
from ..store.tables.access import tokens
from . import workspaces
from .hub import Hub

OWNER = "admin"
"""The name of whoever holds the home's own token. No other token may have it."""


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

    @property
    def owns_home(self) -> bool:
        return self.name == OWNER

    def may(self, permission: Permission) -> bool:
        return permission in ROLES[self.role]

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise Forbidden(f"The token '{self.name}' has the role {self.role}, which may not {permission}.")


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


async def identify(hub: Hub, token: str) -> Caller | None:
    """Whose token it is. The home's own is known without asking the store."""
    digest = token_digest(token)
    return _owner(hub, digest) or await hub.look(holder_of, digest)


async def in_workspace(hub: Hub, workspace: str, caller: Caller) -> Caller | None:
    """The home's own token is an admin of every workspace; any other is good for one."""
    if caller.workspace == workspace:
        return caller
    if not caller.owns_home:
        return None
    if not await hub.database.read(workspaces.exists, workspace):
        raise NotFound(f"There is no workspace '{workspace}'.")
    return replace(caller, workspace=workspace)


def holder_of(connection: Connection, hub: Hub, digest: str) -> Caller | None:
    if owner := _owner(hub, digest):
        return owner
    row = connection.execute(select(tokens).filter_by(digest=digest, revoked_at=None)).first()
    return Caller(row.workspace_id, row.name, row.role) if row else None


def _owner(hub: Hub, digest: str) -> Caller | None:
    """The home's own token is given as the default workspace's, though it is good for all."""
    return (
        Caller(workspaces.DEFAULT, OWNER, "admin")
        if hmac.compare_digest(digest, token_digest(hub.admin_token))
        else None
    )
