"""Use cases that a person or a step may carry out alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from ..activities.context import WorkerContext
from ..activities.refusals import failing_if_refused
from ..activities.values import RunValues
from ..engine.context import StepResult, Suspend
from ..engine.invocation import pack_whole
from ..engine.jsondata import Json
from ..engine.results import Result
from ..store import runs, waits
from ..store.waits import StoredWait
from .access import Caller
from .hub import Hub

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Actor:
    workspace: str
    name: str
    key: str | None = None
    """A second change with the same key does nothing."""
    event_depth: int = 0
    """Of the events that its changes emit."""


def person(caller: Caller, dedupe_key: str | None = None) -> Actor:
    return Actor(caller.workspace, caller.name, dedupe_key and f"request:{dedupe_key}")


class StepPort:
    """The base of a port whose use cases take an `Actor`."""

    def __init__(self, hub: Hub, context: WorkerContext) -> None:
        self.hub, self.context = hub, context

    def masked(self, data: Json) -> Json:
        """Whatever is stored outside the run can be read by every viewer."""
        return self.context.scope.values.masker.data(data)

    async def act(
        self, change: Callable[Concatenate[Connection, Hub, Actor, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        context = self.context

        def as_the_step(connection: Connection, hub: Hub) -> T:
            run = runs.find(connection, context.workspace_id, context.run_id)
            actor = Actor(run.workspace_id, f"run {run.id}", f"step:{context.idempotency_key}", run.event_depth + 1)
            return change(connection, hub, actor, *args, **kwargs)

        with failing_if_refused():
            return await self.hub.transact(as_the_step)


def open_wait(connection: Connection, context: WorkerContext, on: Suspend) -> StoredWait:
    """Opens a step's wait in the transaction that looks at what it waits for, so no answer can slip in between.

    The body then returns the same suspension, and the runner finds its wait there already.
    """
    now = time.time()
    wait = context.conclude(StepResult(suspend=on), pack_whole, began=now, now=now).wait
    assert wait
    return waits.add(connection, context.workspace_id, context.run_id, context.step.id, context.turn, wait)


def answer(connection: Connection, hub: Hub, wait: StoredWait, output: Json, result: Result | None = None) -> None:
    run = runs.by_id(connection, wait.run_id)
    assert run
    values = RunValues(hub.values, run.workspace_id, run.family)
    result = result or Result()
    result.output = values.pack(output)
    values.save(connection)
    waits.answer(connection, wait, result)
