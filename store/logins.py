"""Rows of people's logins, and of sign-ins that wait for a code."""

import time

from sqlalchemy import Connection, delete, select, update

from .database import all_rows, first_row
from .tables.people import Attempt, Login, logins, sign_in_attempts

DAY = 86_400
_STRANGERS_ATTEMPTS = 10_000


def add(connection: Connection, login: Login) -> None:
    """Also deletes old ones. They are kept a while, so that a refusal can say that one has expired."""
    connection.execute(delete(logins).where(logins.c.expires_at < time.time() - 30 * DAY))
    connection.execute(logins.insert(), login._asdict())


def find(connection: Connection, digest: str) -> Login | None:
    return first_row(connection, Login, select(logins).filter_by(digest=digest))


def set_kind(connection: Connection, digest: str, kind: str) -> None:
    connection.execute(update(logins).filter_by(digest=digest).values(kind=kind))


def delete_where(connection: Connection, /, **columns: str) -> None:
    connection.execute(delete(logins).filter_by(**columns))


def add_attempt(connection: Connection, attempt: Attempt) -> None:
    """Anyone can make one, so only the newest of those that belong to nobody are kept, and none for over a day."""
    created, nobodys = sign_in_attempts.c.created_at, sign_in_attempts.c.person_id.is_(None)
    connection.execute(delete(sign_in_attempts).where(created < time.time() - DAY))
    too_old = select(created).where(nobodys).order_by(created.desc()).offset(_STRANGERS_ATTEMPTS).limit(1)
    if (last := connection.scalar(too_old)) is not None:
        connection.execute(delete(sign_in_attempts).where(nobodys, created <= last))
    connection.execute(sign_in_attempts.insert(), attempt._asdict())


def attempts(connection: Connection, /, **columns: str) -> list[Attempt]:
    """Newest first."""
    query = select(sign_in_attempts).filter_by(**columns).order_by(sign_in_attempts.c.created_at.desc())
    return all_rows(connection, Attempt, query)


def change_attempt(connection: Connection, digest: str, **columns: object) -> None:
    connection.execute(update(sign_in_attempts).filter_by(digest=digest).values(**columns))
