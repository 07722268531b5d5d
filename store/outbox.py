"""What Temporal has yet to be told. A message is stored with the change that causes it, and sent until it arrives."""

from collections.abc import Collection
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, select, update

from .database import all_rows
from .tables.runs import NOT_FIRED, OutboxMessage, outbox, runs

Kind = Literal["start", "admit", "resume", "cancel", "windDown"]

FIRED = "fired"
"""The argument of a start that a trigger made. A temporary stack leaves it for one that lasts."""

_POST = outbox.insert()
_is_free = outbox.c.id.not_in(bindparam("in_flight", expanding=True))
_OLDEST = select(outbox).where(_is_free).order_by(outbox.c.id).limit(bindparam("limit"))
_OLDEST_FIRED, _OLDEST_UNFIRED = _OLDEST.where(outbox.c.argument == FIRED), _OLDEST.where(NOT_FIRED)


def post(connection: Connection, workspace: str, run_id: str, kind: Kind, argument: str | None = None) -> None:
    connection.execute(_POST, {"workspace_id": workspace, "run_id": run_id, "kind": kind, "argument": argument})


def pending(connection: Connection, in_flight: list[int], limit: int, *, fired: bool) -> list[OutboxMessage]:
    """The oldest of the starts that triggers made, or of all else."""
    return all_rows(
        connection, OutboxMessage, _OLDEST_FIRED if fired else _OLDEST_UNFIRED, in_flight=in_flight, limit=limit
    )


def release_fired(connection: Connection, **of_runs: str) -> None:
    """Lets any stack start these runs, because someone is waiting for them to end."""
    wanted = select(runs.c.id).filter_by(**of_runs, finished_at=None)
    connection.execute(
        update(outbox).filter_by(argument=FIRED).where(outbox.c.run_id.in_(wanted)).values(argument=None)
    )


def awaits_start(connection: Connection, run_id: str) -> bool:
    return connection.scalar(select(outbox.c.id).filter_by(run_id=run_id, kind="start")) is not None


def remove(connection: Connection, ids: Collection[int]) -> None:
    connection.execute(delete(outbox).where(outbox.c.id.in_(ids)))
