"""Events, and the steps that wait for them."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, select

from ..activities.bodies.waiting import EVENT
from ..activities.context import WorkerContext
from ..activities.values import RunValues
from ..engine.errors import Refused, StepError
from ..engine.jsondata import Json
from ..engine.matching import matches
from ..engine.results import Result, Wait
from ..store import runs, waits
from ..store.database import serialise
from ..store.tables.events import events
from ..store.tables.runs import waits as waits_table
from ..store.waits import StoredWait
from .hub import Hub


@dataclass(frozen=True)
class Emitted:
    id: int
    duplicate: bool = False
    resumed: int = 0
    """How many waiting steps it answered."""


def emit(
    connection: Connection,
    hub: Hub,
    workspace: str,
    event: str,
    payload: dict[str, Json],
    dedupe_key: str | None = None,
    depth: int = 0,
) -> Emitted:
    serialise(connection, "event", workspace, event)
    name = {"workspace_id": workspace, "event": event, "dedupe_key": dedupe_key}
    if dedupe_key is not None and (first := connection.scalar(select(events.c.id).filter_by(**name))):
        return Emitted(first, duplicate=True)
    row = name | {"depth": depth, "created_at": time.time(), "payload": payload}
    event_id = connection.execute(events.insert().returning(events.c.id), row).scalar_one()
    listening = waits.waiting(connection, workspace_id=workspace, kind=EVENT, topic=event)
    resumed = sum(
        _resume(connection, hub, wait, event_id, payload) for wait in listening if matches(wait.details, payload)
    )
    return Emitted(event_id, resumed=resumed)


def _resume(connection: Connection, hub: Hub, wait: StoredWait, event_id: int, payload: Json) -> bool:
    run = runs.by_id(connection, wait.run_id)
    assert run
    values = RunValues(hub.values, run.workspace_id, run.family)
    answer = Result(values.pack(payload))
    values.save(connection)
    return waits.answer(connection, wait, answer, event_id)


def _open_wait(connection: Connection, hub: Hub, context: WorkerContext, wait: Wait) -> None:
    if wait.kind == EVENT:
        serialise(connection, "event", context.workspace_id, wait.topic or "")
    stored = waits.add(connection, context.workspace_id, context.run_id, context.step.id, context.turn, wait)
    if wait.kind == EVENT and stored.open:
        _catch_up(connection, hub, stored)


def _catch_up(connection: Connection, hub: Hub, wait: StoredWait) -> None:
    """A reply may come before the step that waits for it has begun, so events since the run was created count.

    Each does so once for a step: the next round, item or attempt waits for another.
    """
    run = runs.by_id(connection, wait.run_id)
    assert run
    taken = select(waits_table.c.event_id).filter_by(run_id=run.id, step_id=wait.step_id)
    query = select(events.c.id, events.c.payload).where(
        events.c.workspace_id == run.workspace_id,
        events.c.event == wait.topic,
        events.c.created_at >= run.created_at,
        events.c.id.not_in(taken.where(waits_table.c.event_id.is_not(None))),
    )
    with connection.execute(query.order_by(events.c.id).execution_options(yield_per=20)) as earlier:
        first = next((event for event in earlier if matches(wait.details, event.payload)), None)
    if first:
        _resume(connection, hub, wait, first.id, first.payload)


class EventsOf:
    """The ports `Events` and `Waits`, for one step."""

    def __init__(self, hub: Hub, context: WorkerContext) -> None:
        self._hub, self._context = hub, context

    async def open(self, wait: Wait) -> None:
        await self._hub.transact(_open_wait, self._context, wait)

    async def emit(self, event: str, payload: dict[str, Json], dedupe_key: str | None) -> None:
        context = self._context
        shown = context.scope.values.masker.data(payload)

        def emit_from_run(connection: Connection, hub: Hub) -> None:
            run = runs.find(connection, context.workspace_id, context.run_id)
            emit(
                connection,
                hub,
                run.workspace_id,
                event,
                shown,
                dedupe_key or context.idempotency_key,
                run.event_depth + 1,
            )

        try:
            await self._hub.transact(emit_from_run)
        except Refused as error:
            raise StepError(str(error), retry=False) from None
