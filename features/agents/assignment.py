"""One agent's work on one prompt: all that a back end is given, with its journal and its transcript."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from difflib import unified_diff
from pathlib import Path
from typing import Self

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...activities.excerpts import head, tail
from ...activities.processes.sandbox import Confinement
from ...control.services import Services
from ...control.spending import Spending, add_charge, payer_of
from ...engine.bodies import StepContext, Stream
from ...engine.jsondata import Json, decode, encode
from ...store.tables.costs import Charge
from . import tables
from .checkout import Checkout
from .models import AgentRequest, AgentSpec, Program

_EXCERPT_CHARS = 2_000
_SHOWN_CHARS = 20_000
"""Of one command, its output or one diff. The rest is not lost to the agent, only to the log."""
_LARGEST_DIFF_CHARS = 1_000_000


class Transcript:
    """Writes whole lines, since a model speaks in scraps of words. A `label` tells agents in one log apart.

    Each kind of part has a stream of its own, by which the pages and the command know it.
    """

    def __init__(self, context: WorkerContext, label: str = "") -> None:
        self._context = context
        self._prefix = f"[{label}] " if label else ""
        self._held: list[str] = []
        self._output = ""
        """What the command has printed and the log does not have yet."""
        self._shown = self._left_out = 0
        self._stream: Stream | None = None

    def _write(self, stream: Stream, text: str) -> None:
        if not text:
            return
        if self._stream and self._stream != stream:
            self._context.end_passage(self._stream)
        self._stream = stream
        self._context.write(stream, text)

    def _write_whole(self, stream: Stream, text: str) -> None:
        self.end_line()
        self._write(stream, f"{text}\n")
        self._context.end_passage(stream)

    def say(self, text: str) -> None:
        """The model's own words, as they come."""
        self._end_output()
        lines, ended, rest = text.rpartition("\n")
        if ended:
            self._write("stdout", "".join([self._prefix, *self._held, lines, ended]))
            self._held.clear()
        if rest:
            self._held.append(rest)

    def end_line(self) -> None:
        self._end_output()
        if self._held:
            self.say("\n")

    def note(self, text: str) -> None:
        self._write_whole("log", self._prefix + text)

    def excerpt(self, heading: str, text: str) -> None:
        self.note(f"{heading}: {head(text, _EXCERPT_CHARS)}")

    def command(self, text: str) -> None:
        self._write_whole("command", f"{self._prefix}$ {head(text, _SHOWN_CHARS)}")

    def output(self, text: str) -> None:
        """Of the last command, as it comes. Of a long output the log gets the start at once, and the end at its end."""
        if self._held:
            self.end_line()
        self._output += text
        if not self._left_out:
            lines = self._output[: self._output.rfind("\n", 0, _SHOWN_CHARS - self._shown) + 1]
            self._write("output", lines)
            self._output, self._shown = self._output[len(lines) :], self._shown + len(lines)
        if (excess := len(self._output) - _SHOWN_CHARS) > 0:
            self._output, self._left_out = self._output[excess:], self._left_out + excess

    def _end_output(self) -> None:
        if self._output:
            end = tail(self._output, _SHOWN_CHARS // 4)
            if missing := self._left_out + max(len(self._output.rstrip()) - len(end), 0):
                self._write("log", f"[{missing:,} characters are left out here.]\n")
            self._write("output", f"{end}\n")
        self._output, self._shown, self._left_out = "", 0, 0

    def diff(self, path: str, old: str | None, new: str) -> None:
        """With no `old`, the file is new."""
        if len(old or "") + len(new) > _LARGEST_DIFF_CHARS:
            self.note(f"Edited {path}, which is too large to compare.")
            return
        # First, since the signs in front of its lines would keep a secret of several lines from being known.
        before, after = (self._context.scope.values.masker.text(text).splitlines() for text in (old or "", new))
        lines = unified_diff(before, after, "/dev/null" if old is None else path, path, lineterm="")
        self.note(f"Edited {path}")
        if changes := head("\n".join(lines), _SHOWN_CHARS):
            self._write_whole("diff", changes)


class Journal:
    """What one agent has done on one prompt. A step that goes on after a crash or an outage reads it."""

    def __init__(self, services: Services, context: WorkerContext, conversation: str, entries: dict[str, Json]) -> None:
        self._services, self._context = services, context
        self.key, self.entries = conversation, entries

    @classmethod
    async def open(cls, services: Services, context: WorkerContext, conversation: str) -> Self:
        def read(connection: Connection) -> dict[str, Json]:
            stored = tables.journal_entries(connection, conversation)
            return {name: decode(services.vault.open(sealed)) for name, sealed in stored.items()}

        return cls(services, context, conversation, await services.database.read(read))

    async def keep(self, name: str, data: Json, charge: Charge | None = None) -> bool:
        """False if another copy of the step, on a worker thought dead, was first. Then `entries` has that one's."""
        services, context, sealed = self._services, self._context, self._services.vault.seal(encode(data))

        def store(connection: Connection) -> bytes | None:
            if charge:
                add_charge(connection, services, payer_of(context), charge)
            place = context.workspace_id, context.run_id, self.key, name
            return tables.add_journal_entry(connection, *place, sealed)

        # What has been paid for is stored even if the step is cancelled just now.
        earlier = await asyncio.shield(services.transact(store))
        self.entries[name] = data if earlier is None else decode(services.vault.open(earlier))
        return earlier is None


@dataclass(frozen=True)
class Assignment:
    context: StepContext
    request: AgentRequest
    agent: AgentSpec
    instructions: str
    journal: Journal
    transcript: Transcript
    checkout: Checkout | None
    reviewing: bool
    """Whether the mode is `review` or `plan`."""
    read_only: bool
    """Whether the checkout is mounted so."""
    confinement: Confinement
    agents_md: str
    earlier: Json
    """What the last step of this conversation remembered. None in a new one."""
    remember: Callable[[Json], Awaitable[None]]
    is_remembered: bool
    """Whether a later step may continue the conversation."""

    @property
    def acp_model(self) -> str:
        """What a coding agent's charges are listed under."""
        return f"acp:{Path((self.agent.command or [''])[0]).name}"

    def command_of(self, program: Program, empty_folder: str) -> list[str]:
        folder = str(self.checkout.root) if self.checkout else empty_folder
        return [word.replace("{checkout}", folder) for word in program.command or ()]

    async def check_budget(self, unpriced: str | None = None) -> None:
        await asyncio.to_thread(self.context.service(Spending).check, unpriced)

    async def secret(self, name: str) -> str:
        return (await asyncio.to_thread(self.context.secret, name)).strip()

    async def variables_of(self, program: Program) -> dict[str, str]:
        return program.env | {name: await self.secret(secret) for name, secret in program.secret_env.items()}
