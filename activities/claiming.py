"""At most once: a step that is not idempotent claims its attempt in the store before its body runs.

Temporal alone cannot give this. To it, "never started" and "died just after its effect" are the same timeout.
"""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import psutil
from sqlalchemy import Row
from sqlalchemy.exc import OperationalError

from ..engine.results import Result, unknown_outcome
from ..store import claims
from ..store.database import Database
from .messages import BodyCall

T = TypeVar("T")

_RENEW_SECONDS = 2
_LOOK_AGAIN_SECONDS = 0.5


def claim_id(call: BodyCall) -> str:
    turn = call.work.turns[0]
    return f"{call.run.id}.{turn.seq}.{turn.attempt}"


def _name_of(process: psutil.Process) -> str:
    return f"{socket.gethostname()} {process.pid} {round(process.create_time())}"


def _still_runs(owner: str) -> bool:
    """A worker on this host that is only frozen or overloaded is not dead, whatever its lease says."""
    try:
        process = psutil.Process(int(owner.split()[-2]))
        return _name_of(process) == owner and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._me = _name_of(psutil.Process())
        self._held: set[str] = set()
        self._renewing: asyncio.Task[None] | None = None

    async def run_once(self, call: BodyCall, run: Callable[[], Awaitable[Result]]) -> Result:
        """Runs it if nobody has; else gives the stored result, waiting for as long as its owner lives."""
        key = claim_id(call)
        while claim := await self._database.write(claims.take, call.run.workspace, call.run.id, key, self._me):
            if result := await self._outcome_of(claim):
                return result
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
        self._held.add(key)
        if not self._renewing or self._renewing.done():
            self._renewing = asyncio.create_task(self._renew())
        try:
            result = Result(failure=unknown_outcome("its worker failed while it ran"))
            try:
                result = await run()
            finally:
                result = await _to_the_end(self._settle(key, result))
            return result
        finally:
            self._held.discard(key)

    async def after_cancel(self, call: BodyCall) -> Result:
        """What became of an attempt whose activity was cancelled without a word. If it has not begun, it never will."""
        claim = await self._database.write(claims.take, call.run.workspace, call.run.id, claim_id(call), None)
        if claim is None or claim.owner is None:
            return Result(cancelled=True)
        return claim.result or Result(cancelled=True, failure=unknown_outcome("it was cancelled while out of reach"))

    async def _outcome_of(self, claim: Row[Any]) -> Result | None:
        """None while its owner may yet finish."""
        if claim.result or claim.owner is None:
            return claim.result or Result(cancelled=True)
        if claim.owner == self._me:
            alive = claim.id in self._held
        else:
            alive = claim.lease_until > time.time() or _still_runs(claim.owner)
        return None if alive else await self._settle(claim.id, Result(failure=unknown_outcome("its worker died")))

    async def _settle(self, key: str, result: Result) -> Result:
        while True:
            try:
                return await self._database.write(claims.settle, key, result)
            except OperationalError:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _renew(self) -> None:
        while self._held:
            await asyncio.sleep(_RENEW_SECONDS)
            try:
                if self._held:
                    await self._database.write(claims.renew, list(self._held))
            except OperationalError:
                continue


async def _to_the_end(work: Awaitable[T]) -> T:
    """A cancel that comes now is too late to matter, and must not lose the result."""
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            continue
    return task.result()
