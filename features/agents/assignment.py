"""One agent's work on one prompt: all that a back end is given, with its journal and its transcript."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...activities.excerpts import head
from ...activities.processes.sandbox import Confinement
from ...control.services import Services
from ...control.spending import Charge, Spending, add_charge
from ...engine.bodies import StepContext
from ...engine.jsondata import Json, decode, encode
from . import tables
from .checkout import Checkout
from .models import AgentRequest, AgentSpec, Program

_EXCERPT_CHARS = 2_000


class Transcript:
    """Writes whole lines, since a model speaks in scraps of words. A `label` tells agents in one log apart."""

    def __init__(self, context: StepContext, label: str = "") -> None:
        self._context = context
        self._prefix = f"[{label}] " if label else ""
        self._held: list[str] = []

    def say(self, text: str) -> None:
        """The model's own words, as they come."""
        lines, ended, rest = text.rpartition("\n")
        if ended:
            self._context.write("stdout", "".join([self._prefix, *self._held, lines, ended]))
            self._held.clear()
        if rest:
            self._held.append(rest)

    def end_line(self) -> None:
        if self._held:
            self.say("\n")

    def note(self, text: str) -> None:
        self.end_line()
        self._context.log(self._prefix + text)

    def excerpt(self, heading: str, text: str) -> None:
        self.note(f"{heading}: {head(text, _EXCERPT_CHARS)}")


class Journal:
    """What one agent has done in one attempt. A step that runs again after a crash reads it, and does not pay twice."""

    def __init__(self, services: Services, context: WorkerContext, conversation: str, entries: dict[str, Json]) -> None:
        self._services, self._context, self._conversation = services, context, conversation
        self.entries = entries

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
                add_charge(connection, services, context, charge)
            place = context.workspace_id, context.run_id, self._conversation, name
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
    read_only: bool
    confinement: Confinement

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
