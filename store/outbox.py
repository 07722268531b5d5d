"""What Temporal has yet to be told. A message is stored with the change that causes it, and sent until it arrives."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, delete, select

from .tables.runs import outbox

Kind = Literal["start", "admit", "resume", "cancel", "windDown"]

_POST = outbox.insert()
_OLDEST = select(outbox).order_by(outbox.c.id).limit(bindparam("limit"))


def post(connection: Connection, workspace: str, run_id: str, kind: Kind, argument: str | None = None) -> None:
    connection.execute(_POST, {"workspace_id": workspace, "run_id": run_id, "kind": kind, "argument": argument})


def pending(connection: Connection, limit: int) -> Sequence[Row[Any]]:
    return connection.execute(_OLDEST, {"limit": limit}).all()


def awaits_start(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(outbox.c.id).filter_by(run_id=run_id, kind="start")) is not None


def remove(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(delete(outbox).where(outbox.c.id.in_(ids)))
