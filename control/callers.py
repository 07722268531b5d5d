"""Who is calling, and what they may do."""

from dataclasses import dataclass
from enum import StrEnum

from ..engine.errors import Forbidden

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
