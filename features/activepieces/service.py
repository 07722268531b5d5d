"""Runs of Activepieces flows as those outside meet them: replies to requests, and links that resume a wait."""

import asyncio
from contextlib import aclosing
from typing import NamedTuple

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...control.gates.deciding import Decision, decide_without_token
from ...control.runs.sent_secrets import masker_for_steps, workspace_secrets
from ...control.runs.starting import Start, start_run, version_to_run
from ...control.services import Services
from ...engine.errors import Conflict, NotFound, Refused, StepError
from ...engine.gates import APPROVED, REJECTED
from ...engine.jsondata import Json, decode, encode
from ...engine.limits import EVENT_DEPTH
from ...engine.results import GATE, Result
from ...engine.scheduler.progress import RunStatus
from ...store import blobs, runs, waits
from ...store.tables.runs import PipelineRun, StoredWait
from ...store.values import RunValues, ValueStore
from ...store.vault import Vault
from .piece_names import WEBHOOK
from .tables import count_answered, has_open_run, sealed_reply

REPLY_SECONDS = 30

_OPENING_SECONDS = 10
_PURPOSE = b"resume link "


class Link(NamedTuple):
    workspace: str
    topic: str
    """The run's directory, which is the id of its first attempt."""
    kind: str
    answered: int
    """How many such waits had been answered when it was made. One more, and it is spent."""


class FlowRuns:
    """What a flow's step does with its own run, and with others."""

    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context, self._run = services, context, context.scope.run

    @property
    def url(self) -> str | None:
        return self._services.run_url(self._run.workspace, self._run.id)

    @property
    def topic(self) -> str:
        """What a wait is found by when its link is used. A retried run keeps it, and so its links."""
        return self._run.directory

    async def link(self, kind: str, *, whole: bool) -> str:
        """An address that answers this run's next wait of that kind, once; unless `whole`, its path. It is masked."""
        base = self._services.settings.public_url or (self._services.url if whole else "")
        if base is None:
            raise StepError("a link needs Stepwell's address: set STEPWELL_PUBLIC_URL for this worker")
        answered = await self._services.database.read(count_answered, self._run.workspace, self.topic, kind)
        link = Link(self._run.workspace, self.topic, kind, answered)
        token = self._services.vault.seal(_PURPOSE + encode(link)).decode().rstrip("=")
        # Whoever can read it can answer, which a viewer of the run may not.
        self._context.scope.values.masker.add([token])
        return f"{base.rstrip('/')}/resume/{token}"

    async def reply(self, response: dict[str, Json]) -> None:
        """Answers the request that started or last resumed this run. The first reply to each stands."""

        def keep(connection: Connection) -> None:
            key = _reply_key(self.topic, count_answered(connection, self._run.workspace, self.topic, WEBHOOK))
            blobs.put(
                connection, self._run.workspace, self._run.family, key, self._services.vault.seal(encode(response))
            )

        await self._services.database.write(keep)
        self._services.changes.notify([self._run.id])

    async def start(self, template_id: str, input: dict[str, Json]) -> str:
        """Starts a run that nobody waits for, once however often the step is repeated. Gives its id."""

        def start(connection: Connection, services: Services) -> str:
            depth = runs.find(connection, self._run.workspace, self._run.id).event_depth + 1
            if depth >= EVENT_DEPTH:
                raise Refused(f"Runs have started each other {EVENT_DEPTH} deep, which is the limit.")
            if self._context.scope.values.masker.found_in(encode(input)):
                raise Refused("A secret can only be passed to a flow that is waited for. Switch waitForResponse on.")
            given = Start(f"run {self._run.id}", input, event_depth=depth, dedupe_key=self._context.idempotency_key)
            # What a file or a draft starts is unlisted too, so that it leaves the published stored values alone.
            is_unlisted = runs.began_unlisted(connection, self._run.family)
            digest = (
                version_to_run(connection, services.cache, self._run.workspace, template_id).digest
                if is_unlisted
                else None
            )
            return str(start_run(connection, services, self._run.workspace, template_id, given, digest)[0].id)

        try:
            return await asyncio.shield(self._services.transact(start, self._services))
        except Refused as error:
            raise StepError(str(error)) from None

    async def check_callable(self, template_id: str) -> None:
        """Raises StepError unless it is published and enabled."""
        try:
            await self._services.database.read(version_to_run, self._services.cache, self._run.workspace, template_id)
        except Refused as error:
            raise StepError(f"{error} A flow is called by its id, which is its external id if it has one.") from None


def read_link(vault: Vault, token: str) -> Link:
    try:
        opened = vault.open(f"{token}==".encode())
    except (StepError, ValueError):
        opened = b""
    if not opened.startswith(_PURPOSE):
        raise NotFound("There is nothing at this address.")
    return Link(*decode(opened.removeprefix(_PURPOSE)))


async def wait_of(services: Services, link: Link) -> StoredWait:
    """The wait that a link answers. A link is handed out just before its wait opens, so this allows a moment."""

    def look(connection: Connection) -> StoredWait | None:
        if count_answered(connection, link.workspace, link.topic, link.kind) != link.answered:
            raise Conflict("This link has been used, or what it was for has been decided.")
        place = {"workspace_id": link.workspace, "kind": link.kind, "topic": link.topic}
        if found := waits.waiting(connection, **place):
            return found[0]
        if not has_open_run(connection, link.workspace, link.topic):
            raise Conflict("The run has ended.")
        return None

    async with aclosing(services.changes.watch(link.topic, _OPENING_SECONDS)) as changes:
        async for _ in changes:
            if wait := await services.database.read(look):
                return wait
    raise Conflict("The run is not waiting yet. Try again in a moment.")


def decide_by_link(connection: Connection, values: ValueStore, wait: StoredWait, approved: bool) -> None:
    assert wait.kind == GATE
    decision = Decision.model_validate({"decision": APPROVED if approved else REJECTED, "gateId": wait.id})
    decide_without_token(
        connection, values, wait.workspace_id, wait.run_id, wait.step_id, "approval link", decision, "link"
    )


def resume_with(connection: Connection, services: Services, wait: StoredWait, request: dict[str, Json]) -> None:
    values = values_for_request(connection, services.vault, services.values, wait, request)
    answer = Result(values.pack({"output": request}))
    values.save(connection)
    if not waits.answer(connection, wait, answer):
        raise Conflict("This link has just been used, or its time is up.")


def values_for_request(
    connection: Connection, vault: Vault, values: ValueStore, wait: StoredWait, request: dict[str, Json]
) -> RunValues:
    """Those of the waiting run, set to mask the secrets and credentials that the request holds."""
    run = runs.find(connection, wait.workspace_id, wait.run_id)
    masker = masker_for_steps(workspace_secrets(connection, vault, run.workspace_id), request, request)
    return RunValues(values, run.workspace_id, run.family, masker)


async def reply_of(services: Services, run_id: str, number: int) -> dict[str, Json] | RunStatus | None:
    """The reply to the run's request of that number, from 0; else how the run ended; None if neither came in time."""

    def look(connection: Connection) -> dict[str, Json] | RunStatus | None:
        # The run first: one that had ended by then had made its reply.
        run: PipelineRun | None = runs.by_id(connection, run_id)
        if run is None:
            raise NotFound("The run is no longer kept.")
        if sealed := sealed_reply(connection, run.workspace_id, run.family, _reply_key(run.directory, number)):
            reply: dict[str, Json] = decode(services.vault.open(sealed))
            return reply
        return None if run.finished_at is None else RunStatus(run.status)

    async with aclosing(services.changes.watch(run_id, REPLY_SECONDS)) as changes:
        async for _ in changes:
            if found := await services.database.read(look):
                return found
    return None


def _reply_key(topic: str, number: int) -> str:
    return f"reply.{topic}.{number}"
