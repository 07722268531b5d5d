import asyncio
import random
from contextlib import suppress
from decimal import Decimal
from types import SimpleNamespace

import pytest
from sqlalchemy import update

from stepwell.activities.reservations import Quote, Reservations, choose_output_limit
from stepwell.control.runs.budgets import budget_of_month, set_monthly_budget
from stepwell.engine.errors import StepError
from stepwell.store import costs
from stepwell.store.tables.costs import Charge, reservations

CENT = Decimal("0.01")
QUOTE = Quote(10 * CENT, CENT / 100, 2000, 256, True, Charge(2 * CENT, 50))


@pytest.fixture
def of_step(services, add_run):
    run = add_run()
    services.database.write_now(set_monthly_budget, "default", 1)

    def make(path):
        context = SimpleNamespace(workspace_id="default", run_id=run.id, attempt=1, turn=SimpleNamespace(path=path))
        context.compiled, context.log = services.cache.get_now("default", run.digest), lambda _: None
        context.step = context.compiled.steps["a"]
        return Reservations(services, context)

    return make


def totals(services):
    budget = services.database.read_now(budget_of_month, "default")
    return costs.to_usd(budget.spent), costs.to_usd(budget.held)


def test_a_chosen_limit_always_fits_and_is_always_usable():
    chance = random.Random(1)
    for _ in range(5000):
        most = chance.choice([20, 4096, 128_000])
        prices = Decimal(chance.randrange(1000)) / 1000, Decimal(chance.randrange(100)) / 10**6
        quote = Quote(*prices, most, min(most, 256), chance.random() < 0.5, Charge(None))
        left, reserved = chance.randrange(10**10), chance.choice([0, chance.randrange(10**10)])
        if (limit := choose_output_limit(quote, left, reserved)) is None:
            assert reserved or quote.nanos(quote.least_output) > left
        else:
            assert quote.least_output <= limit <= most and quote.nanos(limit) <= left - reserved


def test_calls_that_end_in_any_way_never_pass_the_budget(services, of_step):
    chance, billed = random.Random(2), []

    async def spend(number):
        with suppress(StepError):
            while True:
                async with of_step(f"a[{number}]").reserved(lambda: QUOTE) as granted:
                    await asyncio.sleep(chance.random() / 100)
                    billed.append(
                        usd := chance.randint(1, 10) * CENT + chance.randint(0, granted.output_limit) * CENT / 100
                    )
                    was_cut = chance.random() < 0.3
                    granted.charge, granted.at_most = Charge(CENT if was_cut else usd), usd

    async def main():
        await asyncio.gather(*map(spend, range(8)))

    asyncio.run(main())
    assert 0.87 < sum(billed) <= 1 and sum(totals(services)) == pytest.approx(float(sum(billed)))
    assert not services.database.read_now(costs.reservations_in, "default")


def test_a_dead_workers_call_is_charged_and_held_and_put_right_if_it_was_only_frozen(services, of_step):
    async def main():
        async with of_step("frozen").reserved(lambda: QUOTE) as frozen:
            services.database.write_now(lambda store: store.execute(update(reservations).values(expires_at=0)))
            async with of_step("other").reserved(lambda: QUOTE):
                assert totals(services) == (0.02, 0.28)
            frozen.charge = Charge(5 * CENT, 60, 7)

    asyncio.run(main())
    assert totals(services) == (0.05, 0)
