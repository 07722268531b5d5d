"""Charging for a coding agent, which reports running totals for its session."""

from decimal import Decimal

from acp import schema

from ...control.spending import Charge
from .assignment import Assignment
from .pricing import at_price


class Meter:
    def __init__(self, work: Assignment) -> None:
        self._work = work
        self._usd, self._input, self._output = Decimal(0), 0, 0
        self._priced = False

    def resume(self, session_id: str) -> None:
        """What was charged before a crash is part of the totals that a loaded session reports."""
        for name, totals in self._work.journal.entries.items():
            if name.startswith(f"spent/{session_id}/"):
                self._raise_to(Decimal(totals[0]), totals[1], totals[2])

    async def read(self, session_id: str, update: schema.UsageUpdate) -> None:
        work, usage, price = self._work, update.cumulative_usage, self._work.agent.price
        output = (usage.output_tokens or 0) if usage else 0
        input, usd = usage.total_tokens - output if usage else 0, None
        if usage and price:
            usd = at_price(price, input, output, usage.cached_read_tokens or 0, usage.cached_write_tokens or 0)
        elif update.cost and update.cost.currency.upper() == "USD":
            usd = Decimal(str(update.cost.amount))
        self._priced |= usd is not None
        charge = self._raise_to(usd or Decimal(0), input, output)
        if charge.usd or charge.input_tokens or charge.output_tokens:
            totals = [str(self._usd), self._input, self._output]
            await work.journal.keep(f"spent/{session_id}/{totals}", totals, charge)
            await work.check_budget()

    def end_prompt(self) -> Charge | None:
        """A charge of unknown size, if nothing has said what this prompt cost."""
        priced, self._priced = self._priced, False
        return None if priced else self._charge(None, 0, 0)

    def _raise_to(self, usd: Decimal, input: int, output: int) -> Charge:
        usd, input, output = max(usd, self._usd), max(input, self._input), max(output, self._output)
        added = self._charge(usd - self._usd, input - self._input, output - self._output)
        self._usd, self._input, self._output = usd, input, output
        return added

    def _charge(self, usd: Decimal | None, input: int, output: int) -> Charge:
        return Charge(usd, input, output, self._work.acp_model, self._work.request.agent_id)
