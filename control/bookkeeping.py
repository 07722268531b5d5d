"""The activities through which a workflow keeps the store up to date. Each is harmless to repeat."""

import time
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError
from temporalio import activity

from ..activities.messages import CancelCall, RunEnd, RunRef, WaitCall
from ..engine.definition import Key
from ..engine.errors import Refused
from ..engine.results import Result
from ..engine.scheduler.progress import Ending
from ..store import waits
from ..store.runlog import TextEntry
from ..workflows import calls
from .ending import finish_run, request_cancel
from .gates import Decision, decide_without_token
from .hub import Hub
from .salvage import salvaged


class SignalledDecision(Decision):
    step_id: Key
    by: Key = "temporal"


class Bookkeeping:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def all(self) -> list[Callable[..., Any]]:
        return [self.breathe, self.flush_log, self.finish, self.answer, self.decide, self.cancel_run]

    @activity.defn(name=calls.BREATHE)
    async def breathe(self) -> None:
        """Does nothing. Waiting for it is how a busy workflow lets go of its thread, or ends its task."""

    @activity.defn(name=calls.FLUSH)
    async def flush_log(self) -> None:
        await self._hub.log.flush()

    @activity.defn(name=calls.FINISH)
    async def finish(self, end: RunEnd) -> Ending:
        return await record_end(self._hub, end)

    @activity.defn(name=calls.ANSWER)
    async def answer(self, call: WaitCall) -> Result | None:
        database = self._hub.database
        return await (
            database.write(waits.close, call.wait.id) if call.close else database.glance(waits.answer_of, call.wait.id)
        )

    @activity.defn(name=calls.CANCEL_RUN)
    async def cancel_run(self, call: CancelCall) -> None:
        await self._hub.transact(request_cancel, call.run_id, call.reason, call.force)

    @activity.defn(name=calls.DECIDE)
    async def decide(self, run: RunRef, signalled: Any) -> str:
        """A signal has no reply, so what became of it goes to the history and, if it was refused, to the run's log."""
        try:
            given = SignalledDecision.model_validate(signalled)
            await self._hub.transact(
                decide_without_token, run.workspace, run.id, given.step_id, given.by, given, "signal"
            )
        except ValidationError as error:
            cause = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        except Refused as error:
            cause = str(error)
        else:
            return given.decision
        message = f"A `decide` signal was refused. {cause}"
        self._hub.log.add(run.id, TextEntry(0, "", "", 1, "log", time.time(), f"{message}\n"))
        return message


async def record_end(hub: Hub, end: RunEnd) -> Ending:
    ending = await hub.log.flush_with(lambda connection: finish_run(connection, hub, salvaged(connection, hub, end)))
    hub.changes.notify([end.run.id])
    hub.outbox_filled.set()
    return ending
