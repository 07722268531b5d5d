"""Stepwell's side of the Agent Client Protocol: what a coding agent asks is answered from the space's mode."""

import asyncio
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

from acp import RequestError, schema
from pydantic import BaseModel

from ...control.spending import Charge
from ...engine.errors import StepError
from .assignment import Assignment
from .checkout import check_paths
from .pricing import at_price
from .tools import ToolError

T = TypeVar("T")
_GROUPS = {"read": "read", "search": "search", "edit": "edit", "delete": "edit", "move": "edit", "execute": "run"}
_CHANGING = ("edit", "run")


class AcpClient:
    def __init__(self, work: Assignment) -> None:
        self._work = work
        self.meter = Meter(work)
        self.said: list[str] = []
        self.listening = False
        """False while a session that is being loaded tells its past again."""
        self.stop_error: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """Why the agent must be stopped."""
        self._calls: dict[str, dict[str, Any]] = {}
        self._refused: set[str] = set()

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call = self._merged(tool_call)
        try:
            self._check(call)
            # Never `allow_always` where a later call would have to be judged by its own paths.
            kinds = ["allow_once"] if self._work.read_only else ["allow_once", "allow_always"]
        except ToolError as error:
            self._work.transcript.note(f"Refused {call.get('title', 'a tool call')}: {error}.")
            self._refused.add(tool_call.tool_call_id)
            kinds = ["reject_once", "reject_always"]
        chosen = next((option for kind in kinds for option in options if option.kind == kind), None)
        outcome = schema.AllowedOutcome(option_id=chosen.option_id) if chosen else schema.DeniedOutcome()
        return schema.RequestPermissionResponse(outcome=outcome)

    def _merged(self, update: BaseModel) -> dict[str, Any]:
        """A later message about a call has only what has changed."""
        fields = update.model_dump(
            include={"tool_call_id", "title", "kind", "locations", "raw_input"}, exclude_none=True
        )
        call = self._calls.setdefault(fields["tool_call_id"], {})
        call |= fields
        return call

    def _check(self, call: dict[str, Any]) -> None:
        work, group = self._work, _GROUPS.get(call.get("kind", ""))
        if group and group not in work.agent.tools:
            raise ToolError(f"the agent's `tools` do not have {group}")
        if call.get("kind") == "think":
            return
        if work.read_only and group not in ("read", "search"):
            raise ToolError("this space is read-only")
        if work.checkout is None:
            raise ToolError("there is no checkout here")
        if work.read_only:
            if call.get("kind") == "read" and not call.get("locations") and not call.get("raw_input"):
                raise ToolError("it does not say what it reads")
            check_paths(call.get("raw_input"), work.checkout)
        if work.read_only or group != "run":
            check_paths(call.get("locations"), work.checkout)

    async def read_text_file(
        self, session_id: str, path: str, line: int | None = None, limit: int | None = None, **_: Any
    ) -> schema.ReadTextFileResponse:
        lines = self._on_files("read", lambda checkout: checkout.read(path)).splitlines(keepends=True)
        return schema.ReadTextFileResponse(content="".join(lines[max(line or 1, 1) - 1 :][:limit]))

    async def write_text_file(self, session_id: str, path: str, content: str, **_: Any) -> schema.WriteTextFileResponse:
        self._on_files("edit", lambda checkout: checkout.write(path, content))
        return schema.WriteTextFileResponse()

    def _on_files(self, group: str, action: Callable[[Any], T]) -> T:
        try:
            if self._work.checkout is None or group not in self._work.agent.tools:
                raise ToolError(f"this agent may not {group} files here")
            return action(self._work.checkout)
        except ToolError as error:
            self._work.transcript.note(f"Refused: {error}.")
            raise RequestError(-32602, str(error)) from None

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if not self.listening:
            return
        try:
            if isinstance(update, schema.AgentMessageChunk) and isinstance(update.content, schema.TextContentBlock):
                self.said.append(update.content.text)
                self._work.transcript.say(update.content.text)
            elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
                await self._tool_called(session_id, update)
            elif isinstance(update, schema.UsageUpdate):
                await self.meter.read(session_id, update)
        except Exception as error:
            # The library would only log it.
            if not self.stop_error.done():
                self.stop_error.set_result(error)

    async def _tool_called(self, session_id: str, update: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        work, call = self._work, self._merged(update)
        title, changes = call.get("title", "a tool"), _GROUPS.get(call.get("kind", "")) in _CHANGING
        if isinstance(update, schema.ToolCallStart):
            # The answer is what it says after its last tool call.
            self.said.clear()
            work.transcript.excerpt("Tool", title)
        if update.status == "completed" and changes and update.tool_call_id not in self._refused and work.read_only:
            raise StepError(f"the agent did '{title}' in a read-only space, without asking", retry=False)
        if update.status in ("completed", "failed"):
            await work.journal.keep(f"ended/{session_id}/{update.tool_call_id}", update.status)
        if isinstance(update, schema.ToolCallStart):
            await work.journal.keep(f"call/{session_id}/{update.tool_call_id}", [len(self._calls), title])


class Meter:
    """Charges for a coding agent, which reports running totals for its session."""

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
