"""Named tokens. A name is who a person is, to gates and to the audit log. Only a token's digest is stored."""

import secrets
import time
from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, select, update

from ..engine.errors import Conflict, NotFound, suggestion
from ..engine.jsondata import folded
from ..store.database import serialise
from ..store.tables.access import tokens
from .access import OWNER, token_digest
from .hub import Hub

Token: TypeAlias = Row[Any]

_TAKEN = {OWNER: "the home's own token", "stepwell": "Stepwell itself", "temporal": "signals sent through Temporal"}


def live_tokens(connection: Connection, workspace: str) -> Sequence[Token]:
    query = select(tokens).filter_by(workspace_id=workspace, revoked_at=None)
    return connection.execute(query.order_by(tokens.c.created_at)).all()


def create_token(connection: Connection, hub: Hub, workspace: str, name: str, role: str) -> tuple[Token, str]:
    """Its row, and the token itself, which cannot be had again."""
    serialise(connection, "tokens", workspace)
    if holder := _TAKEN.get(folded(name)):
        raise Conflict(f"The name '{name}' stands for {holder}. Choose another.")
    if same := _named(connection, workspace, name):
        raise Conflict(f"There is already a token named '{same.name}'. Revoke it first, or choose another name.")
    token = f"sw_{secrets.token_urlsafe(32)}"
    row = {"digest": token_digest(token), "workspace_id": workspace, "name": name, "role": role}
    return connection.execute(tokens.insert().returning(tokens), row | {"created_at": time.time()}).one(), token


def revoke_token(connection: Connection, hub: Hub, workspace: str, name: str) -> None:
    """The name is free again, which is how a person's token is replaced."""
    serialise(connection, "tokens", workspace)
    if not (token := _named(connection, workspace, name)):
        hint = suggestion(name[:200], (other.name for other in live_tokens(connection, workspace)))
        raise NotFound(f"There is no token named '{name}'. {hint}".rstrip())
    connection.execute(update(tokens).filter_by(digest=token.digest).values(revoked_at=time.time()))


def _named(connection: Connection, workspace: str, name: str) -> Token | None:
    wanted = folded(name)
    return next((token for token in live_tokens(connection, workspace) if folded(token.name) == wanted), None)
