"""Named tokens. A name is who a person is, to gates and to the audit log. Only a token's digest is stored."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, select, update

from ...engine.errors import Conflict, NotFound, suggestion
from ...engine.jsondata import folded
from ...store.database import advisory_lock
from ...store.tables.access import tokens
from ..callers import OWNER, Caller
from ..services import Services
from . import workspaces

Token: TypeAlias = Row[Any]

_TAKEN = {OWNER: "the home's own token", "stepwell": "Stepwell itself", "temporal": "signals sent through Temporal"}


def live_tokens(connection: Connection, workspace: str) -> Sequence[Token]:
    query = select(tokens).filter_by(workspace_id=workspace, revoked_at=None)
    return connection.execute(query.order_by(tokens.c.created_at)).all()


def create_token(connection: Connection, services: Services, workspace: str, name: str, role: str) -> tuple[Token, str]:
    """Its row, and the token itself, which cannot be had again."""
    advisory_lock(connection, "tokens", workspace)
    if holder := _TAKEN.get(folded(name)):
        raise Conflict(f"The name '{name}' stands for {holder}. Choose another.")
    if same := _named(connection, workspace, name):
        raise Conflict(f"There is already a token named '{same.name}'. Revoke it first, or choose another name.")
    token = f"sw_{secrets.token_urlsafe(32)}"
    row = {"digest": token_digest(token), "workspace_id": workspace, "name": name, "role": role}
    return connection.execute(tokens.insert().returning(tokens), row | {"created_at": time.time()}).one(), token


def revoke_token(connection: Connection, services: Services, workspace: str, name: str) -> None:
    """The name is free again, which is how a person's token is replaced."""
    advisory_lock(connection, "tokens", workspace)
    if not (token := _named(connection, workspace, name)):
        hint = suggestion(name[:200], (other.name for other in live_tokens(connection, workspace)))
        raise NotFound(f"There is no token named '{name}'. {hint}".rstrip())
    connection.execute(update(tokens).filter_by(digest=token.digest).values(revoked_at=time.time()))


def _named(connection: Connection, workspace: str, name: str) -> Token | None:
    wanted = folded(name)
    return next((token for token in live_tokens(connection, workspace) if folded(token.name) == wanted), None)


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


async def identify(services: Services, token: str) -> Caller | None:
    """Whose token it is. The home's own is known without asking the store."""
    digest = token_digest(token)
    return _owner(services, digest) or await services.database.read(holder_of, services, digest)


async def in_workspace(services: Services, workspace: str, caller: Caller) -> Caller | None:
    """The home's own token is an admin of every workspace; any other is good for one."""
    if caller.workspace == workspace:
        return caller
    if not caller.owns_home:
        return None
    if not await services.database.read(workspaces.exists, workspace):
        raise NotFound(f"There is no workspace '{workspace}'.")
    return replace(caller, workspace=workspace)


def holder_of(connection: Connection, services: Services, digest: str) -> Caller | None:
    if owner := _owner(services, digest):
        return owner
    row = connection.execute(select(tokens).filter_by(digest=digest, revoked_at=None)).first()
    return Caller(row.workspace_id, row.name, row.role) if row else None


def _owner(services: Services, digest: str) -> Caller | None:
    """The home's own token is given as the default workspace's, though it is good for all."""
    return (
        Caller(workspaces.DEFAULT, OWNER, "admin")
        if hmac.compare_digest(digest, token_digest(services.admin_token))
        else None
    )
