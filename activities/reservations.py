"""Keeping model calls within their budgets: each call's worst case is set aside before it is sent."""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple
from weakref import WeakKeyDictionary

from sqlalchemy import Connection

from ..control.runs.budgets import WORKSPACE_ACCOUNT, Budget, account_of, budgets_over, this_month
from ..control.services import Services
from ..control.spending import add_charge, announce, payer_of
from ..engine.errors import StepError
from ..engine.invocation import Invocation
from ..store import costs, runs
from ..store.costs import to_nanos
from ..store.database import Database, advisory_lock
from ..store.leases import Renewer, has_run_out, new_expiry, process_name
from ..store.tables.costs import Charge, Payer, Reservation
from .cancellation import to_the_end

AMPLE_OUTPUT_TOKENS = 16_384
"""Few answers are longer, and few models refuse it as a limit."""
_LONGEST_PAUSE_SECONDS = 0.5
_LONGEST_DOUBT_SECONDS = 30
_RENEWERS: WeakKeyDictionary[Database, Renewer] = WeakKeyDictionary()


class Quote(NamedTuple):
    """What a call can cost."""

    input_usd: Decimal
    """The most, with nothing read from a cache."""
    usd_per_output_token: Decimal
    most_output: int
    least_output: int
    """With fewer tokens, the answer would be of no use."""
    takes_any_limit: bool
    """False if `most_output` is only a guess, so that the provider may refuse a limit just below it."""
    estimate: Charge
    doubt_usd: Decimal = Decimal(0)
    """For a server that may count more than it is sent. With no room for this much each, its calls go one by one."""

    def nanos(self, output: int) -> int:
        return to_nanos(self.input_usd + output * self.usd_per_output_token)

    def output_within(self, nanos: int) -> int:
        """Below zero if the input alone costs more."""
        if (rest := nanos - self.nanos(0)) < 0:
            return -1
        each = self.usd_per_output_token * 10**9
        return min(self.most_output, int(rest / each)) if each else self.most_output


def choose_output_limit(quote: Quote, left: int, reserved: int) -> int | None:
    """None if the call must wait for those that are under way, or with none of them cannot be made.

    It takes no more than half of what is free where that is ample, so that other calls can go beside it, and so that
    the step can go on if this one's worker dies.
    """
    fits, fits_in_half = quote.output_within(left - reserved), quote.output_within((left - reserved) // 2)
    if fits_in_half == quote.most_output:
        return fits_in_half
    ample = max(AMPLE_OUTPUT_TOKENS, quote.least_output, fits_in_half if quote.takes_any_limit else 0)
    if fits >= (wanted := min(quote.most_output, ample)):
        return wanted
    return fits if fits >= quote.least_output and not reserved else None


@dataclass
class Granted:
    """A call that may be sent. Its maker fills in the last two as it ends."""

    reservation: Reservation
    quote: Quote
    output_limit: int
    charge: Charge | None = None
    at_most: Decimal | None = None
    """What it may have cost, where `charge` is only an estimate."""


class Reservations:
    def __init__(self, services: Services, context: Invocation) -> None:
        self._services, self._context, self._payer = services, context, payer_of(context)

    @asynccontextmanager
    async def reserved(self, quoting: Callable[[], Quote]) -> AsyncIterator[Granted]:
        """Waits for room, and asks for a new quote each time. Raises a fatal StepError if a budget has none."""
        database = self._services.database
        if database not in _RENEWERS:
            _RENEWERS[database] = Renewer(database, costs.renew_reservations)
        granted = await self._wait_for_room(quoting)
        with _RENEWERS[database].holding(granted.reservation.id):
            try:
                yield granted
            finally:
                await self._end(granted)

    async def _end(self, granted: Granted) -> None:
        """What has been paid for is stored before the step ends, even if it is cancelled just now."""
        await to_the_end(self._services.transact(_settle, self._services, granted))

    async def _wait_for_room(self, quoting: Callable[[], Quote]) -> Granted:
        pause, has_waited, doubts_until = 0.02, False, time.monotonic() + _LONGEST_DOUBT_SECONDS
        while True:
            quote = quoting() if time.monotonic() < doubts_until else quoting()._replace(doubt_usd=Decimal(0))
            asking = asyncio.ensure_future(self._services.transact(_reserve, self._services, self._payer, quote))
            try:
                answer = await asyncio.shield(asking)
            except asyncio.CancelledError:
                # Or it would pass for the call of a dead worker.
                if isinstance(answer := await to_the_end(asking, raise_cancel=False), Granted):
                    await self._end(answer)
                raise
            if isinstance(answer, Granted):
                return answer
            if isinstance(answer, StepError):
                raise answer
            if not has_waited:
                self._context.log(f"Waiting for other model calls to end, since {answer} has no room for this one too.")
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))
            pause, has_waited = min(2 * pause, _LONGEST_PAUSE_SECONDS), True


def _reserve(connection: Connection, services: Services, payer: Payer, quote: Quote) -> Granted | Budget | StepError:
    """Or the budget to wait for, or the refusal. That is not raised, which would undo its event."""
    advisory_lock(connection, "spending", payer.workspace_id)
    me, under_way = process_name(), []
    for other in costs.reservations_in(connection, payer.workspace_id):
        if (other.holder != me and other.payer == payer) or has_run_out(other.expires_at):
            costs.delete_reservation(connection, other.id)
            _record(connection, services, other.payer, other.estimate, _beyond_estimate(other))
        else:
            under_way.append(other)
    limit, full = quote.most_output, None
    for budget in budgets_over(connection, services.cache, payer.workspace_id, payer.run_id):
        if budget.left <= 0 or choose_output_limit(quote, budget.left, 0) is None:
            announce(connection, services, payer, budget, is_hard_stop=True)
            return StepError(budget.refusal(quote.nanos(quote.least_output)), fatal=True)
        beside = [other for other in under_way if budget.account in other.accounts]
        reserved = sum(other.nanos for other in beside)
        alike = sum(other.estimate.model == quote.estimate.model for other in beside)
        is_in_doubt = alike and (alike + 1) * to_nanos(quote.doubt_usd) > budget.left - reserved
        if is_in_doubt or (chosen := choose_output_limit(quote, budget.left, reserved)) is None:
            full = budget
        else:
            limit = min(limit, chosen)
    if full:
        return full
    accounts = [WORKSPACE_ACCOUNT, *map(account_of, runs.with_callers(connection, payer.run_id))]
    reservation = Reservation(
        uuid.uuid4().hex, payer.workspace_id, accounts, quote.nanos(limit), payer, quote.estimate, me, new_expiry()
    )
    costs.add_reservation(connection, reservation)
    return Granted(reservation, quote, limit)


def _settle(connection: Connection, services: Services, granted: Granted) -> None:
    reservation, charge = granted.reservation, granted.charge
    advisory_lock(connection, "spending", reservation.workspace_id)
    held = max(to_nanos(granted.at_most or 0) - to_nanos((charge and charge.usd) or 0), 0)
    if not costs.delete_reservation(connection, reservation.id):
        # This worker was taken for dead, so the estimate has been charged in its place.
        estimate, held = reservation.estimate, held - _beyond_estimate(reservation)
        real = charge or Charge(Decimal(0))
        charge = estimate._replace(
            usd=None if real.usd is None else real.usd - (estimate.usd or 0),
            input_tokens=real.input_tokens - estimate.input_tokens,
            output_tokens=real.output_tokens,
        )
    _record(connection, services, reservation.payer, charge, held)


def _beyond_estimate(reservation: Reservation) -> int:
    return max(reservation.nanos - to_nanos(reservation.estimate.usd or 0), 0)


def _record(connection: Connection, services: Services, payer: Payer, charge: Charge | None, held: int) -> None:
    if charge:
        add_charge(connection, services, payer, charge)
    if held:
        costs.hold(connection, payer.workspace_id, this_month(), runs.with_callers(connection, payer.run_id), held)
