"""Charges for a coding agent that finds its own way to a model, by what it reports."""

from decimal import Decimal
from typing import NamedTuple

from ....engine.jsondata import Json
from ....store.tables.costs import Charge
from ..assignment import Assignment
from ..pricing import at_price
from .acp_calls import dig


class _Totals(NamedTuple):
    usd: Decimal = Decimal(0)
    input: int = 0
    output: int = 0


class ReportedCosts:
    """Updates have running totals for the session. The answer to a prompt may have the tokens of that prompt."""

    def __init__(self, work: Assignment) -> None:
        self._work, self._session, self._totals = work, "", _Totals()
        self._has_price = self._has_tokens = self._is_loaded = False

    @property
    def totals(self) -> Json:
        return [str(self._totals.usd), *self._totals[1:]]

    def begin(self, session_id: str, earlier: Json, *, is_loaded: bool) -> None:
        """What earlier steps were charged, and this one before a crash, is in the totals of a loaded session."""
        self._session = session_id
        if not is_loaded:
            return
        journaled = [it for name, it in self._work.journal.entries.items() if name.startswith(f"spent/{session_id}/")]
        known = [_Totals(Decimal(usd), *tokens) for usd, *tokens in journaled or filter(None, [earlier])]
        self._totals, self._is_loaded = max(known, default=_Totals()), bool(known)

    async def read(self, update: Json) -> None:
        usd, input, output = self._priced(update.get("cumulativeUsage"))
        if usd is None and str(dig(update, "cost", "currency")).upper() == "USD":
            usd = Decimal(str(update["cost"]["amount"]))
        self._has_price |= usd is not None
        self._has_tokens |= bool(input or output)
        if not any(now := _Totals(usd or Decimal(0), input, output)):
            return
        # Some agents count from nothing again in each process.
        has_restarted = self._is_loaded and (0 < now.usd < self._totals.usd or 0 < input < self._totals.input)
        before, self._is_loaded = _Totals() if has_restarted else self._totals, False
        self._totals = now = _Totals(max(now.usd, before.usd), max(input, before.input), max(output, before.output))
        if now != before:
            charge = self._charge(now.usd - before.usd, now.input - before.input, now.output - before.output)
            await self._work.journal.keep(f"spent/{self._session}/{self.totals}", self.totals, charge)

    def end_prompt(self, usage: Json = None) -> Charge | None:
        """What the updates have not covered. Its price is unknown if nothing has said what this prompt cost."""
        usd, input, output = self._priced(None if self._has_tokens else usage)
        has_price, self._has_price, self._has_tokens = self._has_price, False, False
        if has_price and not (input or output):
            return None
        return self._charge(Decimal(0) if has_price else usd, input, output)

    def _priced(self, usage: Json) -> tuple[Decimal | None, int, int]:
        """Agents differ on whether `inputTokens` has the cached ones, so the input is what is left of the total."""

        def count(name: str) -> int:
            return max(int(dig(usage, name) or 0), 0)

        output, price = count("outputTokens"), self._work.agent.price
        input = max(count("totalTokens") - output, count("inputTokens"))
        if not price or not (input or output):
            return None, input, output
        return at_price(price, input, output, count("cachedReadTokens"), count("cachedWriteTokens")), input, output

    def _charge(self, usd: Decimal | None, input: int, output: int) -> Charge:
        return Charge(usd, input, output, self._work.acp_model, self._work.request.agent_id)
