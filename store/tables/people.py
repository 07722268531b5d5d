"""People, their places in workspaces, and how they are signed in. A person is above all workspaces."""

from typing import NamedTuple

from sqlalchemy import Column, Index, PrimaryKeyConstraint

from . import Packed, table_of

PERSON = "person:"
"""Before a person's id, wherever a token's digest may stand instead."""


class Person(NamedTuple):
    id: str
    email: str
    """In small letters. One that nobody vouches for is followed by words that make it no address."""
    name: str = ""
    """The provider's. The name that an admin gives is that workspace's own."""
    issuer: str | None = None
    subject: str | None = None
    groups: tuple[str, ...] = ()
    """The provider's, folded, as of the last sign-in."""
    confirmed_until: float | None = None
    """How long the provider's word holds."""


people = table_of(
    "people",
    Person,
    PrimaryKeyConstraint("id"),
    Column("groups", Packed(tuple[str, ...]), nullable=False),
    Index(None, "email", unique=True),
    Index(None, "issuer", "subject", unique=True),
)


class Member(NamedTuple):
    """What a workspace's admins have said of a person. One whom the provider's groups let in needs no such row."""

    workspace_id: str
    person_id: str
    name: str = ""
    role: str | None = None
    groups: tuple[str, ...] = ()
    removed: bool = False
    removed_at: float | None = None
    """Stays once they are let back in, since no sign-in from before it counts here."""


members = table_of(
    "members",
    Member,
    PrimaryKeyConstraint("workspace_id", "person_id"),
    Column("groups", Packed(tuple[str, ...]), nullable=False),
    Index(None, "person_id"),
)


class GroupRole(NamedTuple):
    workspace_id: str
    name: str
    role: str


group_roles = table_of("group_roles", GroupRole, PrimaryKeyConstraint("workspace_id", "name"))


class Login(NamedTuple):
    """A person's browser or command line that is signed in, or a link that signs a browser in."""

    digest: str
    kind: str
    person_id: str
    signed_in_at: float
    """When the person last showed who they are. A command line has the time of the browser that let it in."""
    expires_at: float
    proof_digest: str | None = None
    workspace_id: str | None = None
    """The only one that it opens, if it comes of a link."""
    link_by: str | None = None
    """The name of whoever made that link."""


logins = table_of("logins", Login, PrimaryKeyConstraint("digest"), Index(None, "person_id"), Index(None, "expires_at"))


class Attempt(NamedTuple):
    """A sign-in that waits for a code: one that was mailed, or one that a command line shows."""

    digest: str
    kind: str
    key: str
    """The address, or the command line's code."""
    created_at: float
    person_id: str | None = None
    code_digest: str | None = None
    tries: int = 0
    used: bool = False


sign_in_attempts = table_of(
    "sign_in_attempts", Attempt, PrimaryKeyConstraint("digest"), Index(None, "key"), Index(None, "created_at")
)
