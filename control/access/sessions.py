"""Signing a browser in. A session stands for a token: it has the token's name and role, and ends with it."""

import hmac
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from ...store.tables.sessions import sessions
from ..callers import Caller
from ..services import Services
from .tokens import holder_of, token_digest

LINK_SECONDS = 3600
SESSION_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class NewSession:
    caller: Caller
    cookie: str
    proof: str
    """Kept by the page and sent with each request. Browsers give a host's cookies to all its ports, but not this."""


def create_link(connection: Connection, services: Services, caller: Caller, token: str) -> str:
    """Gives a code that opens one session."""
    return _add(connection, caller, token_digest(token), None, LINK_SECONDS)


def sign_in_with_link(connection: Connection, services: Services, code: str) -> NewSession | None:
    spend = delete(sessions).filter_by(digest=token_digest(code), proof_digest=None).returning(sessions)
    link = connection.execute(spend).first()
    return _open(connection, services, link.token_digest) if link and link.expires_at > time.time() else None


def sign_in_with_token(connection: Connection, services: Services, token: str) -> NewSession | None:
    return _open(connection, services, token_digest(token.strip()))


def sign_out(connection: Connection, services: Services, cookie: str) -> None:
    connection.execute(delete(sessions).filter_by(digest=token_digest(cookie)))


def session_holder(connection: Connection, services: Services, cookie: str, proof: str) -> Caller | None:
    query = select(sessions).filter_by(digest=token_digest(cookie)).where(sessions.c.expires_at > time.time())
    session = connection.execute(query).first()
    if session is None or not hmac.compare_digest(token_digest(proof), session.proof_digest or ""):
        return None
    return holder_of(connection, services, session.token_digest)


def _open(connection: Connection, services: Services, digest: str) -> NewSession | None:
    if (caller := holder_of(connection, services, digest)) is None:
        return None
    proof = secrets.token_urlsafe(32)
    return NewSession(caller, _add(connection, caller, digest, token_digest(proof), SESSION_SECONDS), proof)


def _add(connection: Connection, caller: Caller, digest: str, proof_digest: str | None, seconds: float) -> str:
    now, secret = time.time(), secrets.token_urlsafe(32)
    connection.execute(delete(sessions).where(sessions.c.expires_at < now))
    row = {"digest": token_digest(secret), "workspace_id": caller.workspace, "token_digest": digest}
    connection.execute(sessions.insert(), row | {"proof_digest": proof_digest, "expires_at": now + seconds})
    return secret
