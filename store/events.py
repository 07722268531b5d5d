"""Events, and the index by which one finds the waits that it may answer."""

import time
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from ..engine.event_types import OF_RUNS
from ..engine.jsondata import Json, encode
from ..engine.matching import found_in, matches, shape_of, wanted_in
from .database import all_rows, first_row
from .tables.access import Authors
from .tables.runs import PipelineRun, StoredWait, waits
from .tables.triggers import events, firings

_INSERT = events.insert().returning(events.c.id)
_OF_TOPIC = select(waits).filter_by(
    workspace_id=bindparam("workspace"), open=True, kind=bindparam("kind"), topic=bindparam("topic")
)
_UNINDEXED = _OF_TOPIC.where(waits.c.match_paths.is_(None))
_NEXT_SHAPE = _OF_TOPIC.where(waits.c.match_paths > bindparam("paths")).order_by(waits.c.match_paths).limit(1)
_SAME_VALUES = _OF_TOPIC.filter_by(match_paths=bindparam("paths"), match_values=bindparam("values"))
_INDEX = update(waits).where(waits.c.id == bindparam("wait"))


class Cause(NamedTuple):
    """The firing's key, and the event's payload."""

    held_key: str | None
    payload: dict[str, Json]


def add(
    connection: Connection,
    workspace: str,
    event: str,
    dedupe_key: str | None,
    depth: int,
    payload: Json,
    senders: Authors,
) -> int:
    row = {"workspace_id": workspace, "event": event, "dedupe_key": dedupe_key, "depth": depth, "payload": payload}
    event_id: int = connection.execute(_INSERT, row | {"senders": senders, "created_at": time.time()}).scalar_one()
    return event_id


def id_by_key(connection: Connection, workspace: str, event: str, key: str) -> int | None:
    query = select(events.c.id).filter_by(workspace_id=workspace, event=event, dedupe_key=key)
    event_id: int | None = connection.scalar(query)
    return event_id


def content(connection: Connection, event_id: int) -> tuple[dict[str, Json], int, Authors]:
    """Its payload, depth and senders."""
    row = connection.execute(select(events.c.payload, events.c.depth, events.c.senders).filter_by(id=event_id)).one()
    return row.payload, row.depth, row.senders or ()


def cause_of(connection: Connection, run: PipelineRun) -> Cause | None:
    """If the ending or a gate of another run started the first run of this one's family."""
    if not run.event_depth:
        return None
    query = select(firings.c.held_key, events.c.payload).join(events, events.c.id == firings.c.event_id)
    started = firings.c.run_id == run.family, firings.c.outcome == "started", firings.c.event.in_(OF_RUNS)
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


def index(connection: Connection, wait_id: str, match: Mapping[str, Json]) -> None:
    shape = shape_of(match)
    digests = {"match_paths": _digest(shape), "match_values": _digest(wanted_in(shape, match))}
    connection.execute(_INDEX, {"wait": wait_id, **digests})


def candidates(connection: Connection, workspace: str, kind: str, topic: str, payload: Json) -> Iterator[StoredWait]:
    """Every open wait whose `match` fits, and some whose does not. It takes a look for each shape in use."""
    asked: dict[str, object] = {"workspace": workspace, "kind": kind, "topic": topic, "paths": b""}
    # Those from before schema 0002 have no digests.
    yield from all_rows(connection, StoredWait, _UNINDEXED, **asked)
    while sample := first_row(connection, StoredWait, _NEXT_SHAPE, **asked):
        asked |= {"paths": sample.match_paths, "values": _digest(found_in(shape_of(sample.details), payload))}
        yield from all_rows(connection, StoredWait, _SAME_VALUES, **asked)


def _digest(data: Json) -> bytes:
    return blake2b(encode(data), digest_size=16).digest()
