"""What agent steps need of the rest of Stepwell. Light to import: the agent libraries load with the first agent."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ...control.spending import Charge
from ...engine.jsondata import Json
from ..agents.spec import AgentSpec, Mode, TeamSpec

if TYPE_CHECKING:
    from ..agents.tools import Tool


@dataclass(frozen=True)
class Space:
    id: str
    mode: Mode
    checkouts: dict[str, Path]
    """By the repository's name."""
    repositories: dict[Path, Path]
    """Of each checkout."""


@dataclass(frozen=True)
class AgentRequest:
    prompt: str
    agent_id: str | None = None
    model: str | None = None
    """For a request with no agent."""
    instructions: str | None = None
    """On top of the agent's own."""
    schema: dict[str, Json] | None = None
    space_id: str | None = None
    mode: Mode | None = None
    """May narrow the space's."""
    conversation: str | None = None
    slot: str = ""
    """Tells the agents of one step apart. It must be the same after a crash."""
    tools: Sequence["Tool"] = ()
    """On top of the agent's own."""


class AgentDispatchPort(Protocol):
    async def dispatch(self, request: AgentRequest) -> Json:
        """The agent's answer: text, or a value that fits the schema. After a crash it goes on from its last turn."""


class AgentRecords(Protocol):
    async def agent(self, agent_id: str) -> AgentSpec: ...

    async def team(self, team_id: str) -> TeamSpec: ...

    async def turns(self, conversation: str) -> dict[str, Json]:
        """All that has been kept of a conversation, by name."""

    async def keep_turn(self, conversation: str, name: str, data: Json, charge: Charge | None) -> tuple[Json, bool]:
        """Stores it together with what it cost. Gives what was first under that name, and whether that was this."""


class Spaces(Protocol):
    async def open(
        self,
        space_id: str | None,
        name: str | None,
        mode: Mode | None,
        agent_ids: list[str],
        repo_names: list[str],
        all_repos: bool,
    ) -> Space:
        """Makes the space and its worktrees, or as much of them as is missing. With no id, it is this step's own."""

    async def find(self, space_id: str) -> Space: ...

    async def record(self, space_id: str, conversation: str, key: str, agent: str | None, content: str) -> None:
        """Adds a prompt, or an agent's answer, once for its key."""

    async def post(self, space_id: str | None, conversation: str | None, content: str) -> str:
        """Once, however often the step is repeated. Gives the text as people may see it."""
