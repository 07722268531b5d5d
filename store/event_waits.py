"""Finds the waits that an event may answer, without reading the thousands that wait for another order or build."""

from collections.abc import Iterator, Mapping
from hashlib import blake2b

from sqlalchemy import Connection, bindparam, select, update

from ..engine.jsondata import Json, encode
from ..engine.matching import exact_paths, values_at
from .database import all_rows, first_row
from .tables.runs import StoredWait, waits

_OF_TOPIC = select(waits).filter_by(
    workspace_id=bindparam("workspace"), open=True, kind=bindparam("kind"), topic=bindparam("topic")
)
_UNINDEXED = _OF_TOPIC.where(waits.c.match_paths.is_(None))
_NEXT_SHAPE = _OF_TOPIC.where(waits.c.match_paths > bindparam("paths")).order_by(waits.c.match_paths).limit(1)
_SAME_VALUES = _OF_TOPIC.filter_by(match_paths=bindparam("paths"), match_values=bindparam("values"))
_INDEX = update(waits).where(waits.c.id == bindparam("wait"))


def index(connection: Connection, wait_id: str, match: Mapping[str, Json]) -> None:
    paths = exact_paths(match)
    digests = {"match_paths": _digest(paths), "match_values": _digest(values_at(paths, match))}
    connection.execute(_INDEX, {"wait": wait_id, **digests})


def candidates(connection: Connection, workspace: str, kind: str, topic: str, payload: Json) -> Iterator[StoredWait]:
    """Every open wait whose `match` fits, and some whose does not. It takes a look for each set of paths in use."""
    asked: dict[str, object] = {"workspace": workspace, "kind": kind, "topic": topic, "paths": b""}
    # Those from before schema 0002 have no digests.
    yield from all_rows(connection, StoredWait, _UNINDEXED, **asked)
    while sample := first_row(connection, StoredWait, _NEXT_SHAPE, **asked):
        asked |= {"paths": sample.match_paths, "values": _digest(values_at(exact_paths(sample.details), payload))}
        yield from all_rows(connection, StoredWait, _SAME_VALUES, **asked)


def _digest(data: Json) -> bytes:
    return blake2b(encode(data), digest_size=16).digest()
