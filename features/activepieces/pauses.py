"""Actions that pause. The step is suspended, and runs again when its time or its callback comes."""

import asyncio
import time

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...control.services import Services
from ...engine.compiled import CompiledPipeline
from ...engine.context import Suspend
from ...engine.durations import parse_duration
from ...engine.errors import Conflict, NotFound, StepError
from ...engine.jsondata import Json
from ...engine.results import Result, Wait, unknown_outcome
from ...engine.scheduler.commands import Turn
from ...engine.scheduler.progress import OPEN_STEP
from ...store import nodes, runs, waits
from ...store.access import all_workspaces
from ...store.locked_versions import VersionCache
from ...store.tables.runs import StoredWait
from ...store.waits import reason_to_stop
from .service import values_for_request
from .tables import waiting_in_attempt

_KIND, _OLD_KIND = "pause", "piece"
_PURPOSE = "piece callback "
_EARLY_SECONDS = 15
"""A service may call back before the step has been suspended."""
_TOO_LATE = "This step no longer waits for an answer."


class Pauses:
    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context = services, context

    @property
    def callback_url(self) -> str:
        """The same for every pause of one attempt."""
        context = self._context
        attempt = f"{context.run_id}.{context.turn.seq}.{context.attempt}"
        token = self._services.vault.seal(f"{_PURPOSE}{attempt}".encode()).decode().rstrip("=")
        return f"{self._services.base_url}/piece-callbacks/{token}"

    async def resume_payload(self) -> Json:
        """The request that has woken the step, which is empty if a time did. None if it has not paused."""
        if not (resumed := self._context.turn.resumed):
            return None
        request = resumed.answer and await asyncio.to_thread(self._context.scope.values.resolve, resumed.answer)
        return request or {"body": {}, "headers": {}, "queryParams": {}}

    @staticmethod
    def pause(until: float | None) -> Suspend:
        """With no time, it lasts until a request to `callback_url`."""
        return Suspend(_KIND, until=until, rerun=True)


async def resume_by_request(services: Services, token: str, request: dict[str, Json]) -> None:
    try:
        opened = services.vault.open(token.encode() + b"=" * (-len(token) % 4)).decode(errors="replace")
    except StepError:
        opened = ""
    if not opened.startswith(_PURPOSE):
        raise NotFound("No step waits at this address.")
    attempt, deadline = opened.removeprefix(_PURPOSE), time.monotonic() + _EARLY_SECONDS
    while not (wait := await services.database.read(_wait_of, attempt)):
        if time.monotonic() > deadline:
            raise Conflict(_TOO_LATE)
        await asyncio.sleep(0.1)
    await services.transact(_answer, services, wait, request)


def _wait_of(connection: Connection, attempt: str) -> StoredWait | None:
    """None if the attempt may yet wait for a callback."""
    run_id, seq, number = attempt.split(".")
    if wait_id := waiting_in_attempt(connection, run_id, _KIND, attempt):
        return waits.by_id(connection, wait_id)
    run, logged = runs.by_id(connection, run_id), nodes.in_range(connection, run_id, range(int(seq), int(seq) + 1))
    has_ended = any(node.status not in OPEN_STEP or node.attempts[-1].number > int(number) for node in logged)
    if has_ended or run is None or run.finished_at is not None:
        raise Conflict(_TOO_LATE)
    return None


def _answer(connection: Connection, services: Services, wait: StoredWait, request: dict[str, Json]) -> None:
    if reason_to_stop(connection, services.cache, wait.run_id, wait.step_id):
        raise Conflict("This step's run has been cancelled.")
    values = values_for_request(connection, services.vault, services.values, wait, request)
    # Only the piece reads the request, so it stays out of Temporal's history.
    answer = Result(values.pack(request, by_reference=True))
    values.save(connection)
    if not waits.answer(connection, wait, answer):
        raise Conflict(_TOO_LATE)


def upgrade_old_pauses(connection: Connection, cache: VersionCache) -> None:
    """0.1.0 resumed a piece outside its workflow, which knows neither the time nor that the body is to run again.

    So each of its waits is answered with one that says both.
    """
    for workspace in all_workspaces(connection):
        for old in waits.waiting(connection, workspace_id=workspace, kind=_OLD_KIND):
            if not (run := runs.by_id(connection, old.run_id)):
                continue
            answer = _in_place_of(old, cache.read(connection, workspace, run.digest))
            if waits.answer(connection, old, answer) and answer.wait and not answer.wait.is_timer:
                waits.add(connection, workspace, run.id, old.step_id, Turn(old.seq, old.path, 0), answer.wait)


def _in_place_of(old: StoredWait, compiled: CompiledPipeline) -> Result:
    step = compiled.steps[old.step_id]
    if old.details.get("resuming") and not compiled.traits[step.id].idempotent:
        return Result(failure=unknown_outcome("the server stopped while the action was being resumed"))
    net = parse_duration(compiled.definition.suspended_step_timeout)
    by_safety_net = not step.await_approval and (not step.timeout or net < parse_duration(step.timeout))
    return Result(wait=Wait(_KIND, f"{old.id}.0", old.details["until"], old.expires_at, by_safety_net, rerun=True))
