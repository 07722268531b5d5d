"""One agent's work on one prompt: all that a back end is given."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...engine.context import StepContext
from .journal import Journal
from .ports import AgentRequest, Spending
from .spec import AgentSpec, Program
from .transcript import Transcript

if TYPE_CHECKING:
    from .checkout import Checkout


@dataclass(frozen=True)
class Assignment:
    context: StepContext
    request: AgentRequest
    agent: AgentSpec
    instructions: str
    journal: Journal
    transcript: Transcript
    checkout: "Checkout | None"
    read_only: bool

    async def check_budget(self, unpriced: str | None = None) -> None:
        await asyncio.to_thread(self.context.service(Spending).check, unpriced)

    async def secret(self, name: str) -> str:
        return (await asyncio.to_thread(self.context.secret, name)).strip()

    async def variables_of(self, program: Program) -> dict[str, str]:
        return program.env | {name: await self.secret(secret) for name, secret in program.secret_env.items()}
