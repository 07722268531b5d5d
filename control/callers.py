"""Who is calling, and what they may do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from ..engine.errors import Forbidden
from ..store.tables.access import NOBODY_KNOWN, Author, Authors
from ..store.tables.people import PERSON, Login
from ..store.versions import SEEDER

DEFAULT = "default"
"""The workspace that always exists."""
OWNER = "admin"
"""The name of whoever holds the home's own token. No other token may have it."""
BROWSER, COMMAND_LINE = "browser", "command line"
"""Kinds of a person's login."""
BY_LINK = " (by an admin's link)"
"""After the name of an author who was signed in so."""

Role = Literal["admin", "editor", "operator", "approver", "viewer"]


class Permission(StrEnum):
    VIEW = "view"
    OPERATE = "start, cancel or retry runs"
    DECIDE = "decide gates"
    EDIT = "change pipelines"
    ADMINISTER = "administer the workspace"
    OWN = "widen what steps may reach"
    """No role has it."""


ROLES: dict[str, frozenset[Permission]] = {
    "admin": frozenset(Permission) - {Permission.OWN},
    "editor": frozenset({Permission.VIEW, Permission.OPERATE, Permission.EDIT}),
    "operator": frozenset({Permission.VIEW, Permission.OPERATE}),
    "approver": frozenset({Permission.VIEW, Permission.DECIDE}),
    "viewer": frozenset({Permission.VIEW}),
}


def joined_roles(roles: Iterable[str]) -> str:
    """Such as `approver+editor`, less any role that another takes in."""
    given = set(roles)
    return "+".join(sorted(role for role in given if not any(ROLES[role] < ROLES[other] for other in given)))


@dataclass(frozen=True)
class Caller:
    workspace: str
    name: str
    role: str
    """A person may have several, as `joined_roles` gives them."""
    token: str | None = None
    """The digest of a stored token. Whatever its name, whoever holds one is neither the owner nor the seeder.

    For a person it is `person:ID`, and `name` is their email address.
    """
    groups: frozenset[str] = frozenset()
    """A person's, folded."""
    full_name: str = ""
    lapsed: bool = False
    """The provider last vouched for this person too long ago. They may be told of things, and `require` fails."""
    login: Login | None = field(default=None, compare=False, repr=False)
    """By which a person makes this request."""

    @property
    def identity(self) -> str:
        """The same for one person or token, however they signed in and whatever they are called."""
        return self.token or self.name

    @property
    def is_person(self) -> bool:
        return self.identity.startswith(PERSON)

    @property
    def owns_home(self) -> bool:
        return self.token is None and self.name == OWNER

    @property
    def as_author(self) -> Author:
        """Who this is, in a form to store. Unlike `authors`, it names the owner too."""
        return Author(self.name, self.token or "")

    @property
    def authors(self) -> Authors:
        """Of what this caller writes."""
        if self.login and self.login.link_by not in (None, OWNER):
            # That admin may have used the link, and must not come by the owner's trust in this person.
            return (Author(self.name + BY_LINK, ""),)
        return () if self.token is None and self.name in (OWNER, SEEDER) else (self.as_author,)

    def may(self, permission: Permission) -> bool:
        return self.owns_home or any(permission in ROLES[role] for role in self.role.split("+"))

    def require(self, permission: Permission) -> None:
        if self.lapsed:
            raise Forbidden(f"The provider has not vouched for {self.name} lately. Sign in to Stepwell, and try again.")
        if self.may(permission):
            return
        if permission is Permission.OWN:
            raise Forbidden(f"Only the home's own token, in $STEPWELL_HOME/token, may {permission}.")
        who = self.name if self.is_person else f"The token '{self.name}'"
        raise Forbidden(f"{who} has the role {self.role}, which may not {permission}.")

    def require_may_give_access(self) -> None:
        if self.login and self.login.kind == COMMAND_LINE:
            raise Forbidden(
                "A login from `stepwell login` cannot give access that would outlast it. Use the web UI, or a token."
            )


@dataclass(frozen=True)
class Actor:
    """Who makes a change that a person or a step may make alike."""

    workspace: str
    name: str
    key: str | None = None
    """A second change with the same key does nothing."""
    event_depth: int = 0
    """Of the events that its changes emit."""
    authors: Authors = NOBODY_KNOWN
    """Of what it writes."""
    starters: Authors = ()
    """Of the runs that its changes lead to."""


def person(caller: Caller, dedupe_key: str | None = None) -> Actor:
    return Actor(
        caller.workspace,
        caller.name,
        dedupe_key and f"request:{dedupe_key}",
        authors=caller.authors,
        starters=(caller.as_author,),
    )
