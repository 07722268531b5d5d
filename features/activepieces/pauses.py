"""Actions that pause. The step is suspended; when its time or its callback comes, the action gives the answer."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from sqlalchemy import Connection, select, update

from ...activities.context import WorkerContext
from ...control.access.workspaces import all_workspaces
from ...control.jobs import REST_SECONDS
from ...control.runs.sent_secrets import masker_for_steps, workspace_secrets
from ...control.runs.starting import ref_of
from ...control.services import Services
from ...engine.context import Stream, Suspend
from ...engine.errors import Conflict, NotFound, OutcomeUnknown, StepError
from ...engine.jsondata import Json, normalise
from ...engine.results import Result, failure_of, shorten
from ...engine.values import Stored
from ...store import runs, waits
from ...store.cancels import reason_to_stop
from ...store.leases import leased
from ...store.runlog import TextEntry
from ...store.tables.runs import waits as waits_table
from ...store.values import RunValues
from ...store.waits import StoredWait
from .connections import StoredConnections
from .key_values import ValuesOfRun
from .node.actions import ActionCall
from .node.pieces import Caller

KIND = "piece"
_ON_TIME, _ON_CALLBACK = "time", "callback"
_PURPOSE = "piece callback "
_RESUME_SECONDS = 600
_MOST_WRITES = 250
_EARLY_SECONDS = 15
"""A service may call back before the step has been suspended."""


class PausesOf:
    """The port `Pauses`, for one step."""

    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context = services, context

    def callback_url(self) -> str:
        services = self._services
        token = services.vault.seal(f"{_PURPOSE}{self._context.opening_id}".encode()).decode().rstrip("=")
        return f"{services.base_url}/piece-callbacks/{token}"

    async def pause(self, call: Json, until: float | None) -> Suspend:
        context, scope = self._context, self._context.scope
        kept = {"call": call, "attempt": context.attempt, "idempotent": context.traits.idempotent}
        packed = scope.values.pack(normalise(msgspec.to_builtins(kept))[0], by_reference=True)
        await self._services.database.write(scope.values.save)
        store = ValuesOfRun(self._services, scope.run, scope.plan.definition.id, scope.values.masker)
        await store.put(_key(context.opening_id), msgspec.to_builtins(packed), "RUN")
        return Suspend(KIND, topic=_ON_CALLBACK if until is None else _ON_TIME, details={"until": until})


class PauseClock:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._in_hand: set[str] = set()

    async def resume_due(self) -> bool:
        """Whether any is about to be due."""
        soon = await self._services.database.read(_due_by, time.time() + REST_SECONDS)
        for wait_id, until in soon.items():
            if until <= time.time() and wait_id not in self._in_hand:
                self._in_hand.add(wait_id)
                self._services.spawn(self._resume(wait_id))
        return bool(soon)

    async def _resume(self, wait_id: str) -> None:
        try:
            with suppress(Conflict):
                await _resume(self._services, wait_id, {"body": {}, "headers": {}, "queryParams": {}})
        finally:
            self._in_hand.discard(wait_id)


async def resume_by_request(services: Services, token: str, request: dict[str, Json]) -> None:
    try:
        opened = services.vault.open(token.encode() + b"=" * (-len(token) % 4)).decode(errors="replace")
    except StepError:
        opened = ""
    if not opened.startswith(_PURPOSE):
        raise NotFound("No step waits at this address.")
    wait_id, deadline = opened.removeprefix(_PURPOSE), time.monotonic() + _EARLY_SECONDS
    while not await services.database.read(waits.by_id, wait_id) and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    await _resume(services, wait_id, request, by_request=True)


def _key(wait_id: str) -> str:
    return f"paused {wait_id}"


def _due_by(connection: Connection, moment: float) -> dict[str, float]:
    paused = select(waits_table.c.id, waits_table.c.details).filter_by(kind=KIND, topic=_ON_TIME)
    # Naming the workspaces lets the index find the open waits.
    query = paused.where(waits_table.c.workspace_id.in_(all_workspaces(connection)), waits.is_waiting())
    return {wait.id: until for wait in connection.execute(query) if (until := wait.details["until"]) <= moment}


async def _resume(services: Services, wait_id: str, payload: Json, *, by_request: bool = False) -> None:
    async def still_waiting() -> StoredWait:
        topic = _ON_CALLBACK if by_request else _ON_TIME
        for wait in await services.database.read(lambda connection: waits.waiting(connection, id=wait_id, topic=topic)):
            if by_request or wait.details["until"] <= time.time():
                return wait
        raise Conflict("This step no longer waits for an answer.")

    async with leased(services.database, (await still_waiting()).workspace_id, f"pause {wait_id}"):
        wait = await still_waiting()
        if await services.database.read(reason_to_stop, services.plans, wait.run_id, wait.step_id):
            raise Conflict("This step's run has been cancelled.")
        await _Resumption(services, wait, await services.database.read(runs.find, wait.workspace_id, wait.run_id)).make(
            payload
        )


class _Resumption:
    def __init__(self, services: Services, wait: StoredWait, run: runs.PipelineRun) -> None:
        self._services, self._wait = services, wait
        self._values = RunValues(services.values, run.workspace_id, run.family)
        self._store = ValuesOfRun(services, ref_of(run), run.template_id, self._values.masker)
        self._printed: dict[Stream, list[str]] = {}

    async def make(self, payload: Json) -> None:
        services, wait, values = self._services, self._wait, self._values
        reference = msgspec.convert(await self._store.get(_key(wait.id), "RUN"), Stored)
        kept = await asyncio.to_thread(values.resolve, reference)
        known = await services.database.read(workspace_secrets, services, wait.workspace_id)
        values.masker.add((await asyncio.to_thread(masker_for_steps, known, payload, payload)).secrets)
        call, idempotent = msgspec.convert(kept["call"], ActionCall), kept["idempotent"]
        try:
            if wait.details.get("resuming") and not idempotent:
                raise OutcomeUnknown("the server stopped while the action was being resumed")
            await services.database.write(self._change, details=wait.details | {"resuming": True})
            answer = await self._call(call, payload)
        except StepError as error:
            failure = failure_of(error, idempotent=idempotent)
            # What the action did before it paused must not be done again by a retry.
            failure.retry &= idempotent
            failure.message = shorten(values.masker.text(failure.message))
            answer = Result(failure=failure)
        for stream, parts in self._printed.items():
            text = values.masker.text("".join(parts))
            services.log.add(
                wait.run_id, TextEntry(wait.seq, wait.step_id, wait.path, kept["attempt"], stream, time.time(), text)
            )
        if answer:
            answer.effects = not idempotent and not answer.failure
            await services.transact(self._answer, services, answer)

    async def _call(self, call: ActionCall, payload: Json) -> Result | None:
        """None if it has paused again."""
        services, wait, values = self._services, self._wait, self._values
        secrets = StoredConnections(services, wait.workspace_id, values.masker)
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
                caller = Caller(wait.workspace_id, wait.step_id, Path(directory), self._write, self._store, secrets)
                async with asyncio.timeout(_RESUME_SECONDS):
                    done = await call.make(caller, payload)
            output = normalise({call.resumed_under: done.output} if call.resumed_under else done.output)
        except TimeoutError:
            raise OutcomeUnknown(f"the resumed action timed out after {_RESUME_SECONDS} s") from None
        except ValueError as error:
            raise StepError(f"the output cannot be kept as JSON: {error}") from None
        if not done.pauses:
            return Result(values.pack(*output), stop=done.stop)
        topic = _ON_CALLBACK if done.until is None else _ON_TIME
        await services.database.write(self._change, topic=topic, details={"until": done.until})
        return None

    def _write(self, stream: Stream, text: str) -> None:
        if len(parts := self._printed.setdefault(stream, [])) < _MOST_WRITES:
            parts.append(text)

    def _change(self, connection: Connection, /, **columns: Json) -> None:
        connection.execute(update(waits_table).filter_by(id=self._wait.id).values(columns))

    def _answer(self, connection: Connection, _: Services, answer: Result) -> None:
        self._values.save(connection)
        waits.answer(connection, self._wait, answer)
