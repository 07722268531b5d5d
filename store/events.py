"""Events, and which of them a run or a wait has to do with."""

import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from ..engine.event_types import ENDINGS
from ..engine.jsondata import Json
from ..engine.matching import matches
from .database import first_row
from .tables.events import events
from .tables.runs import PipelineRun, StoredWait, waits
from .tables.triggers import firings

_INSERT = events.insert().returning(events.c.id)


class Cause(NamedTuple):
    """The firing's key, and the event's payload."""

    held_key: str | None
    payload: dict[str, Json]


def add(connection: Connection, workspace: str, event: str, dedupe_key: str | None, depth: int, payload: Json) -> int:
    row = {"workspace_id": workspace, "event": event, "dedupe_key": dedupe_key, "depth": depth, "payload": payload}
    event_id: int = connection.execute(_INSERT, row | {"created_at": time.time()}).scalar_one()
    return event_id


def id_by_key(connection: Connection, workspace: str, event: str, key: str) -> int | None:
    query = select(events.c.id).filter_by(workspace_id=workspace, event=event, dedupe_key=key)
    event_id: int | None = connection.scalar(query)
    return event_id


def ending_that_started(connection: Connection, run: PipelineRun) -> Cause | None:
    """If the ending of another run started the first run of this one's family."""
    if not run.event_depth:
        return None
    query = select(firings.c.held_key, events.c.payload).join(events, events.c.id == firings.c.event_id)
    started = firings.c.run_id == run.family, firings.c.outcome == "started", firings.c.event.in_(ENDINGS)
    return first_row(connection, Cause, query.where(*started))


def first_for_wait(connection: Connection, wait: StoredWait, since: float) -> tuple[int, Json] | None:
    """The id and the payload of the first event that it matches, and that has not answered its step already."""
    taken = select(waits.c.event_id).filter_by(run_id=wait.run_id, step_id=wait.step_id)
    query = select(events.c.id, events.c.payload).where(
        events.c.workspace_id == wait.workspace_id,
        events.c.event == wait.topic,
        events.c.created_at >= since,
        events.c.id.not_in(taken.where(waits.c.event_id.is_not(None))),
    )
    with connection.execute(query.order_by(events.c.id).execution_options(yield_per=20)) as earlier:
        return next(((event_id, payload) for event_id, payload in earlier if matches(wait.details, payload)), None)
