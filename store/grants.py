"""Rows of what the owner has allowed in a workspace, and each run's authors, which a process keeps once it has them."""

import threading
import time

from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, delete, or_, select

from .database import all_rows, insert
from .tables.access import NOBODY_KNOWN, Authors, Grant, grants, tokens
from .tables.people import PERSON
from .tables.runs import runs

VARIABLE, PATH, EDITOR = "variable", "path", "editor"
"""The kinds of grant. An editor's value is the digest of their token, since an admin can give its name to another.

A person's is `person:ID`, and is deleted when they are removed.
"""
_RUNS_REMEMBERED = 10_000

_LIVE = (
    select(grants)
    .where(grants.c.workspace_id == bindparam("workspace"))
    .where(
        or_(
            grants.c.kind != EDITOR,
            grants.c.value.startswith(PERSON),
            grants.c.value.in_(select(tokens.c.digest).filter_by(revoked_at=None)),
        )
    )
    .order_by(grants.c.kind, grants.c.value)
)


def of_workspace(connection: Connection, workspace: str) -> list[Grant]:
    """Less those of revoked tokens."""
    return all_rows(connection, Grant, _LIVE, workspace=workspace)


def add(connection: Connection, workspace: str, kind: str, value: str) -> None:
    row = Grant(workspace, kind, value, time.time())
    connection.execute(insert(connection, grants).values(row._asdict()).on_conflict_do_nothing())


def remove(connection: Connection, workspace: str, kind: str, value: str) -> bool:
    return bool(connection.execute(delete(grants).filter_by(workspace_id=workspace, kind=kind, value=value)).rowcount)


class RunAuthors:
    """They never change, so a step seldom has to ask the store."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: LRUCache[str, Authors] = LRUCache(_RUNS_REMEMBERED)

    def known(self, run_id: str) -> Authors | None:
        with self._lock:
            return self._known.get(run_id)

    def note(self, run_id: str, authors: Authors) -> None:
        with self._lock:
            self._known[run_id] = authors

    def read(self, connection: Connection, run_id: str) -> Authors:
        if (authors := self.known(run_id)) is None:
            if (authors := connection.scalar(select(runs.c.authors).filter_by(id=run_id))) is None:
                return NOBODY_KNOWN
            self.note(run_id, authors)
        return authors
