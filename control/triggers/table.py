"""A workspace's triggers, held whole in memory, and the base of the kinds that subscribe to a service outside.

Each use reads the workspace's stamp in the caller's transaction, so a change holds for the very next event in every
process, whether or not a bus has carried the news.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from cachetools import TTLCache
from sqlalchemy import Connection

from ...engine.definition import PipelineTrigger, load_trigger
from ...store import triggers
from ...store.tables.triggers import TriggerRow

_REFRESH_SECONDS = 60

Kind = TypeVar("Kind", bound=PipelineTrigger)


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

    def spec_as(self, kind: type[Kind]) -> Kind:
        assert isinstance(self.spec, kind)
        return self.spec


def trigger_of(row: TriggerRow) -> Trigger:
    spec = load_trigger(row.spec)
    return Trigger(
        row.id, row.workspace_id, row.template_id, row.event, row.enabled, spec, row.token_digest, row.sealed_token
    )


class TriggerTable:
    def __init__(self, rows: Sequence[TriggerRow] = ()) -> None:
        self.by_id = {row.id: trigger_of(row) for row in rows}
        self.by_event: dict[str, list[Trigger]] = {}
        for trigger in self.by_id.values():
            self.by_event.setdefault(trigger.event, []).append(trigger)


# By stamp. One is never used twice, so a table read in a transaction that is rolled back is never found again.
_tables: TTLCache[str, TriggerTable] = TTLCache(1024, _REFRESH_SECONDS)
_lock = threading.Lock()


def trigger_by_id(connection: Connection, workspace: str, trigger_id: str) -> Trigger | None:
    row = triggers.by_id(connection, workspace, trigger_id)
    return trigger_of(row) if row else None


def triggers_in(connection: Connection, workspace: str) -> TriggerTable:
    stamp = triggers.stamp_of(connection, workspace)
    if stamp is None:
        return TriggerTable()
    with _lock:
        table = _tables.get(stamp)
    if table is None:
        table = TriggerTable(triggers.in_workspace(connection, workspace))
        with _lock:
            _tables[stamp] = table
    return table
