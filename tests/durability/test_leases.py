"""Leases by name. test_claims.py has those of steps."""

import asyncio
import time

import pytest

from stepwell.store import leases
from stepwell.store.leases import HolderWatch, leased
from stepwell.store.tables.access import leases as table


@pytest.fixture
def short_leases(monkeypatch):
    for name, seconds in {"LEASE_SECONDS": 0.2, "_RENEW_SECONDS": 0.05, "_CHANCE_TO_RENEW_SECONDS": 1}.items():
        monkeypatch.setattr(leases, name, seconds)


def hold_in_turn(database, *seconds):
    ledger = []

    async def hold(how_long):
        async with leased(database, "default", "the thing"):
            ledger.append("in")
            await asyncio.sleep(how_long)
            ledger.append("out")

    async def all_at_once():
        await asyncio.gather(*map(hold, seconds))

    asyncio.run(all_at_once())
    return ledger


def test_a_lease_is_kept_for_longer_than_it_lasts(services, short_leases):
    assert hold_in_turn(services.database, 1.6, 1.6) == ["in", "out"] * 2


def test_the_lease_of_a_silent_holder_passes_to_one_waiter_at_a_time(services, short_leases):
    left = {"workspace_id": "default", "name": "the thing", "holder": "dead", "expires_at": time.time()}
    services.database.write_now(lambda connection: connection.execute(table.insert(), left).close())
    assert hold_in_turn(services.database, 0.05, 0.05, 0.05) == ["in", "out"] * 3


def test_a_lease_left_by_a_clock_that_was_ahead_passes_on(services, short_leases):
    left = {"workspace_id": "default", "name": "the thing", "holder": "dead", "expires_at": time.time() + 7200}
    services.database.write_now(lambda connection: connection.execute(table.insert(), left).close())
    assert hold_in_turn(services.database, 0.05) == ["in", "out"]


def test_a_holder_whose_clock_is_behind_is_alive_for_as_long_as_it_renews(monkeypatch):
    watch, began = HolderWatch(), time.monotonic()

    def is_gone_after(seconds, expires_at):
        monkeypatch.setattr(leases.time, "monotonic", lambda: began + seconds)
        return watch.is_gone("elsewhere 1 1", expires_at)

    assert [is_gone_after(*look) for look in [(0, 100), (4, 102), (6, 102), (8, 102)]] == [False, False, False, True]
