"""One agent's work on one prompt: all that a back end is given."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from ...control.spending import Spending
from ...engine.context import StepContext
from ..spaces.checkout import Checkout
from ..spaces.models import AgentRequest
from .journal import Journal
from .launching import Launcher
from .spec import AgentSpec, Program
from .transcript import Transcript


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
    launcher: Launcher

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
