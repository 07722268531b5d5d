"""A run's reply to the request that started it. It goes through the store, since any worker may run the step."""

from contextlib import aclosing

from sqlalchemy import Connection

from ...engine.errors import NotFound
from ...engine.jsondata import decode, encode
from ...engine.replies import Reply
from ...engine.scheduler.progress import RunStatus
from ...engine.triggers import WEBHOOK
from ...store import blobs, runs, triggers
from ...store.vault import Vault
from ...workflows.messages import RunRef
from ..services import Services

REPLY_SECONDS = 30


def _key(directory: str, number: int) -> str:
    """A run and its retries share their directory, and so their replies."""
    return f"reply.{directory}.{number}"


async def send_reply(services: Services, run: RunRef, reply: Reply, number: int = 0) -> str | None:
    """Answers the run's request of that number, from 0. The first reply stands. Says why if this one is not sent."""
    vault, key, encoded = services.vault, _key(run.directory, number), encode(reply)

    def keep(connection: Connection) -> str | None:
        if not number and runs.find(connection, run.workspace, run.id).event != WEBHOOK:
            return "No webhook started this run, so there is nobody to answer."
        blobs.put(connection, run.workspace, run.family, key, vault.seal(encoded))
        is_first = encode(_stored(connection, vault, run.workspace, run.family, key)) == encoded
        return None if is_first else "The request has been answered already, so this answer is not sent."

    why_not = await services.database.write(keep)
    services.changes.notify([run.id])
    return why_not


def _stored(connection: Connection, vault: Vault, workspace: str, family: str, key: str) -> Reply | None:
    sealed = triggers.sealed_reply(connection, workspace, family, key)
    reply: Reply | None = decode(vault.open(sealed)) if sealed else None
    return reply


async def reply_of(services: Services, run_id: str, number: int, seconds: float) -> Reply | RunStatus | None:
    """The reply to the run's request of that number; else how the run ended; None if neither came in time."""

    def find(connection: Connection) -> Reply | RunStatus | None:
        # The run first: one that had ended by then had made its reply.
        run = runs.by_id(connection, run_id)
        if run is None:
            raise NotFound("The run is no longer kept.")
        reply = _stored(connection, services.vault, run.workspace_id, run.family, _key(run.directory, number))
        return reply or (None if run.finished_at is None else RunStatus(run.status))

    async with aclosing(services.changes.watch(run_id, seconds)) as changes:
        async for _ in changes:
            if found := await services.database.read(find):
                return found
    return None
