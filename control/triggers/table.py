"""A workspace's triggers. Those that listen for an event are held in memory.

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
from ...engine.jsondata import encode, size_in_memory
from ...engine.limits import MB
from ...store import triggers
from ...store.tables.triggers import TriggerRow

_REFRESH_SECONDS = 60
_CACHE_BYTES = 32 * MB
_BYTES_A_TRIGGER = 2048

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


def trigger_by_id(connection: Connection, workspace: str, trigger_id: str) -> Trigger | None:
    row = triggers.by_id(connection, workspace, trigger_id)
    return trigger_of(row) if row else None


# A stamp is never used twice, so a list read in a transaction that is rolled back is never taken for current.
_listeners: TTLCache[tuple[str, str], tuple[str | None, Sequence[Trigger], int]] = TTLCache(
    _CACHE_BYTES, _REFRESH_SECONDS, getsizeof=lambda held: min(held[2], _CACHE_BYTES // 2)
)
_lock = threading.Lock()


def listening_for(connection: Connection, workspace: str, event: str) -> Sequence[Trigger]:
    stamp = triggers.stamp_of(connection, workspace)
    with _lock:
        held = _listeners.get((workspace, event))
    if held is None or held[0] != stamp:
        rows = triggers.in_workspace(connection, workspace, event=event)
        size = size_in_memory(encode([event, *(row.spec for row in rows)])) + _BYTES_A_TRIGGER * (len(rows) + 1)
        held = stamp, [trigger_of(row) for row in rows], size
        with _lock:
            _listeners[workspace, event] = held
    return held[1]
