"""A workspace's triggers, held whole in memory.

Each use reads the workspace's stamp in the caller's transaction, so a change holds for the very next event in every
process, whether or not a bus has carried the news.
"""

import threading
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache
from sqlalchemy import Connection, Row, bindparam, select

from ...engine.definition import PipelineTrigger
from ...store.database import insert
from ...store.tables.triggers import trigger_stamps, triggers

_REFRESH_SECONDS = 60
_STAMP = select(trigger_stamps.c.stamp).where(trigger_stamps.c.workspace_id == bindparam("workspace"))


@dataclass(frozen=True)
class Trigger:
    id: str
    workspace: str
    template_id: str
    event: str
    enabled: bool
    spec: PipelineTrigger
    token_digest: str | None = field(repr=False)
    sealed_token: bytes | None = field(repr=False)


def trigger_of(row: Row[Any]) -> Trigger:
    spec = PipelineTrigger.model_validate(row.spec)
    return Trigger(
        row.id, row.workspace_id, row.template_id, row.event, row.enabled, spec, row.token_digest, row.sealed_token
    )


class TriggerTable:
    def __init__(self, rows: Sequence[Row[Any]] = ()) -> None:
        self.by_id = {row.id: trigger_of(row) for row in rows}
        by_event = defaultdict(list)
        for trigger in self.by_id.values():
            by_event[trigger.event].append(trigger)
        self.by_event: dict[str, list[Trigger]] = dict(by_event)


# By stamp. One is never used twice, so a table read in a transaction that is rolled back is never found again.
_tables: TTLCache[str, TriggerTable] = TTLCache(1024, _REFRESH_SECONDS)
_lock = threading.Lock()


def table_of(connection: Connection, workspace: str) -> TriggerTable:
    stamp = connection.scalar(_STAMP, {"workspace": workspace})
    if stamp is None:
        return TriggerTable()
    with _lock:
        table = _tables.get(stamp)
    if table is None:
        query = select(triggers).filter_by(workspace_id=workspace).order_by(triggers.c.template_id, triggers.c.event)
        table = TriggerTable(connection.execute(query).all())
        with _lock:
            _tables[stamp] = table
    return table


def restamp(connection: Connection, workspace: str) -> None:
    changed = {"stamp": uuid.uuid4().hex, "announced": False}
    statement = insert(connection, trigger_stamps).values(workspace_id=workspace, **changed)
    connection.execute(statement.on_conflict_do_update(index_elements=trigger_stamps.primary_key, set_=changed))
