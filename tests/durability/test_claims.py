"""Moments of a step that is not idempotent which are too short for a kill to aim at."""

import asyncio
import os
import socket
import time

import psutil
import pytest
from sqlalchemy.exc import OperationalError

from stepwell.activities.claiming import Claims, claim_id
from stepwell.engine.results import Result
from stepwell.engine.scheduler.commands import Execute, Turn
from stepwell.engine.values import inline
from stepwell.store import claims, leases, runs
from stepwell.workflows.messages import BodyCall, RunRef

CALL = BodyCall(RunRef("run", "default", "digest", "run", "run"), Execute("pay", [Turn(1, "pay", 1)]))
PAID = Result(inline("paid"), effects=True)


class Payment:
    count = 0

    async def __call__(self):
        self.count += 1
        return PAID


class AfterFirstWrite:
    """The store, with something happening between its first commit and the reply."""

    def __init__(self, database, happen):
        self.read, self._database, self._happen = database.read, database, [happen]

    async def write(self, *arguments):
        result = await self._database.write(*arguments)
        if self._happen:
            self._happen.pop()()
            await asyncio.sleep(0)
        return result


@pytest.fixture(autouse=True)
def open_run(add_run):
    add_run(id="run")


@pytest.fixture
def claimed_by(services, monkeypatch):
    """Has another worker hold the claim, with a lease that has run out."""
    monkeypatch.setattr(leases, "LEASE_SECONDS", -60)
    return lambda owner: services.database.write_now(claims.take, "default", "run", claim_id(CALL), owner)


def test_a_redelivery_gets_the_stored_result(services):
    pay = Payment()
    assert [asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay)) for _ in range(2)] == [
        PAID,
        PAID,
    ]
    assert pay.count == 1


def test_a_claim_whose_commit_was_never_confirmed_still_runs_once(services):
    def lose_the_reply():
        raise OperationalError("COMMIT", None, ConnectionResetError())

    pay = Payment()
    assert (
        asyncio.run(Claims(AfterFirstWrite(services.database, lose_the_reply), services.cache).run_once(CALL, pay))
        == PAID
    )
    assert pay.count == 1


def test_a_result_that_cannot_be_stored_leaves_the_outcome_unknown_and_is_not_made_again(services):
    pay, worker = Payment(), Claims(services.database, services.cache)

    async def pay_oddly():
        await pay()
        return Result(routes=["\ud800"])

    for _ in range(2):
        assert "outcome unknown" in asyncio.run(worker.run_once(CALL, pay_oddly)).failure.message
    assert pay.count == 1


def test_a_step_that_is_interrupted_as_it_claims_has_not_begun_and_may_run_later(services):
    pay = Payment()

    async def interrupted():
        await Claims(AfterFirstWrite(services.database, asyncio.current_task().cancel), services.cache).run_once(
            CALL, pay
        )

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupted())
    assert pay.count == 0
    assert asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay)) == PAID


def test_a_step_that_was_cancelled_before_it_began_never_begins(services):
    pay = Payment()
    assert asyncio.run(Claims(services.database, services.cache).after_cancel(CALL)) == Result(cancelled=True)
    assert asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay)) == Result(cancelled=True)
    assert pay.count == 0


@pytest.mark.parametrize(
    ("stored", "reason"),
    [({"cancel_reason": "cancelled by ana"}, "cancelled by ana"), ({"finished_at": 1}, "has ended")],
)
def test_no_claim_is_given_once_a_cancel_or_an_end_is_stored(services, stored, reason):
    services.database.write_now(runs.change, "run", **stored)
    pay = Payment()
    result = asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay))
    assert (result.cancelled, reason in result.run_cancelled, result.failure, pay.count) == (True, True, None, 0)
    assert services.database.read_now(claims.begun, "run") == {}


def test_a_cancel_does_not_hide_the_result_of_a_step_that_had_begun(services):
    pay = Payment()
    asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay))
    services.database.write_now(runs.change, "run", cancel_reason="cancelled by ana")
    assert (asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay)), pay.count) == (PAID, 1)


@pytest.mark.parametrize("owner", ["frozen on this host", "cut off on another"])
def test_an_owner_whose_lease_has_run_out_may_still_finish(services, claimed_by, owner):
    parent = psutil.Process(os.getppid())
    here = f"{socket.gethostname()} {parent.pid} {round(parent.create_time())}"
    claimed_by(here if owner == "frozen on this host" else "elsewhere 1 1")
    pay = Payment()

    async def wait_for_the_owner():
        waiting = asyncio.create_task(Claims(services.database, services.cache).run_once(CALL, pay))
        await asyncio.wait([waiting], timeout=0.7)
        await services.database.write(claims.settle, claim_id(CALL), PAID)
        return await waiting

    assert (asyncio.run(wait_for_the_owner()), pay.count) == (PAID, 0)


def test_a_silent_owner_on_another_host_leaves_the_outcome_unknown(services, claimed_by):
    claimed_by(f"elsewhere 1 {round(time.time())}")
    pay = Payment()
    failure = asyncio.run(Claims(services.database, services.cache).run_once(CALL, pay)).failure
    assert (failure.fatal, "outcome unknown" in failure.message, pay.count) == (True, True, 0)
