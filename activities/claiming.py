"""At most once: a step that is not idempotent claims its attempt in the store before its body runs.

Temporal alone cannot give this. To it, "never started" and "died just after its effect" are the same timeout.
"""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import psutil
from sqlalchemy import Connection, Row
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from ..engine.results import Result, unknown_outcome
from ..store import claims
from ..store.database import Database
from ..store.plans import Plans
from ..workflows.messages import BodyCall

P = ParamSpec("P")
T = TypeVar("T")

_RENEW_SECONDS = 2
_LOOK_AGAIN_SECONDS = 0.5
_CHANCE_TO_RENEW_SECONDS = 3


def claim_id(call: BodyCall) -> str:
    turn = call.work.turns[0]
    return f"{call.run.id}.{turn.seq}.{turn.attempt}"


def _name_of(process: psutil.Process) -> str:
    return f"{socket.gethostname()} {process.pid} {round(process.create_time())}"


def _is_on_this_host(owner: str) -> bool:
    return owner.startswith(f"{socket.gethostname()} ")


def _still_runs(owner: str) -> bool:
    """A worker on this host that is only frozen or overloaded is not dead, whatever its lease says."""
    try:
        process = psutil.Process(int(owner.split()[-2]))
        return _name_of(process) == owner and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class Claims:
    def __init__(self, database: Database, plans: Plans) -> None:
        self._database, self._plans = database, plans
        self._me = _name_of(psutil.Process())
        self._held: set[str] = set()
        self._renewing: asyncio.Task[None] | None = None

    async def run_once(self, call: BodyCall, run: Callable[[], Awaitable[Result]]) -> Result:
        """Runs it if nobody has; else gives the stored result, waiting for as long as its owner lives."""
        key = claim_id(call)
        claim = await _to_the_end(self._take(call))
        if _is_cancelled():
            if not claim:
                # Left as it is, the claim would pass for an effect that may have happened.
                await _to_the_end(self._patiently(claims.give_back, key))
            raise asyncio.CancelledError
        if claim:
            return await self._outcome_of(claim) or await self.run_once(call, run)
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

    async def _take(self, call: BodyCall) -> Row[Any] | None:
        """None if the claim is now this worker's."""
        run = call.run
        claim = await self._patiently(
            claims.take_unless_cancelled, self._plans, run.workspace, run.id, call.work.step, claim_id(call), self._me
        )
        # This worker settles all that it runs, so it can only be a commit whose reply was lost.
        is_mine = claim and claim.owner == self._me and not claim.result and claim.id not in self._held
        return None if is_mine else claim

    async def _outcome_of(self, claim: Row[Any] | None) -> Result | None:
        """Waits for as long as its owner may yet finish. None if the owner gives it back."""
        seen_alive = time.monotonic()
        while claim and claim.owner and not claim.result:
            if claim.lease_until > time.time() or _still_runs(claim.owner):
                seen_alive = time.monotonic()
            # A lease also runs out while the store is down, so an owner that cannot be seen gets time to renew it.
            elif _is_on_this_host(claim.owner) or time.monotonic() - seen_alive > _CHANCE_TO_RENEW_SECONDS:
                died = Result(failure=unknown_outcome("its worker died"))
                return await self._patiently(claims.settle, claim.id, died)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            lease, claim = claim.lease_until, await self._database.read(claims.by_id, claim.id)
            if claim and claim.lease_until != lease:
                # Renewed, whatever the two hosts' clocks say.
                seen_alive = time.monotonic()
        return (claim.result or Result(cancelled=True)) if claim else None

    async def _settle(self, key: str, result: Result) -> Result:
        """Never gives up: others wait for as long as this process lives, and `_take` would run the claim again."""
        while True:
            try:
                return await self._patiently(claims.settle, key, result)
            except Exception as error:
                result = Result(failure=unknown_outcome(f"its result could not be stored ({type(error).__name__})"))
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _patiently(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            try:
                return await self._database.write(change, *args, **kwargs)
            except OperationalError:
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _renew(self) -> None:
        while self._held:
            await asyncio.sleep(_RENEW_SECONDS)
            try:
                if self._held:
                    await self._database.write(claims.renew, list(self._held))
            except SQLAlchemyError:
                continue


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())


async def _to_the_end(work: Awaitable[T]) -> T:
    """A cancel that comes meanwhile must not lose what the store says."""
    task = asyncio.ensure_future(work)
    while not task.done():
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            continue
    return task.result()
