"""At most once: a step that is not idempotent claims its attempt in the store before its body runs.

Temporal alone cannot give this. To it, "never started" and "died just after its effect" are the same timeout.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from ..control.outages import retry_while_down
from ..engine.results import Result, unknown_outcome
from ..store import claims
from ..store.database import Database
from ..store.leases import HolderWatch, Renewer, process_name
from ..store.tables.runs import Claim
from ..store.versions import VersionCache
from ..workflows.messages import BodyCall
from .cancellation import to_the_end

P = ParamSpec("P")
T = TypeVar("T")

_LOOK_AGAIN_SECONDS = 0.5


def claim_id(call: BodyCall) -> str:
    return call.work.turns[0].id_in(call.run.id)


class Claims:
    def __init__(self, database: Database, cache: VersionCache) -> None:
        self._database, self._cache = database, cache
        self._me = process_name()
        self._leases = Renewer(database, claims.renew)

    async def run_once(self, call: BodyCall, run: Callable[[], Awaitable[Result]]) -> Result:
        """Runs it if nobody has; else gives the stored result, waiting for as long as its owner lives."""
        key = claim_id(call)
        # A cancel that comes during a write must not lose what the store says.
        claim = await to_the_end(self._take(call), raise_cancel=False)
        if _is_cancelled():
            if not claim:
                # Left as it is, the claim would pass for an effect that may have happened.
                await to_the_end(self._write(claims.give_back, key))
            raise asyncio.CancelledError
        if claim:
            return await self._outcome_of(claim) or await self.run_once(call, run)
        with self._leases.holding(key):
            result = Result(failure=unknown_outcome("its worker failed while it ran"))
            try:
                result = await run()
            finally:
                result = await to_the_end(self._settle(key, result), raise_cancel=False)
            return result

    async def after_cancel(self, call: BodyCall) -> Result:
        """What became of an attempt whose activity was cancelled without a word. If it has not begun, it never will."""
        claim = await self._database.write(claims.take, call.run.workspace, call.run.id, claim_id(call), None)
        if claim is None or claim.owner is None:
            return Result(cancelled=True)
        return claim.result or Result(cancelled=True, failure=unknown_outcome("it was cancelled while out of reach"))

    async def _take(self, call: BodyCall) -> Claim | None:
        """None if the claim is now this worker's."""
        run = call.run
        claim = await self._write(
            claims.take_unless_cancelled, self._cache, run.workspace, run.id, call.work.step, claim_id(call), self._me
        )
        # This worker settles all that it runs, so it can only be a commit whose reply was lost.
        is_mine = claim and claim.owner == self._me and not claim.result and claim.id not in self._leases.held
        return None if is_mine else claim

    async def _outcome_of(self, claim: Claim | None) -> Result | None:
        """Waits for as long as its owner may yet finish. None if the owner gives it back."""
        watch = HolderWatch()
        while claim and claim.owner and not claim.result:
            if watch.is_gone(claim.owner, claim.lease_until):
                return await self._write(claims.settle, claim.id, Result(failure=unknown_outcome("its worker died")))
            await asyncio.sleep(_LOOK_AGAIN_SECONDS)
            claim = await self._database.read(claims.by_id, claim.id)
        return (claim.result or Result(cancelled=True)) if claim else None

    async def _settle(self, key: str, result: Result) -> Result:
        """Never gives up: others wait for as long as this process lives, and `_take` would run the claim again."""
        while True:
            try:
                return await self._write(claims.settle, key, result)
            except Exception as error:
                result = Result(failure=unknown_outcome(f"its result could not be stored ({type(error).__name__})"))
                await asyncio.sleep(_LOOK_AGAIN_SECONDS)

    async def _write(self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await retry_while_down(partial(self._database.write, change, *args, **kwargs))


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())
