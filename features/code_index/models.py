"""What the repository bodies, and the agents' symbol search, need of the rest of Stepwell."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ...engine.jsondata import Json

if TYPE_CHECKING:
    from ..agents.tools import Tool


class SymbolIndex(Protocol):
    async def update(self, repo: str) -> Json:
        """Brings the index of a repository, named as a space names it, up to date. Gives a summary."""

    async def tools(self, space_id: str) -> list["Tool"]:
        """None unless a repository of the space has been indexed."""


@dataclass(frozen=True)
class CleanupScope:
    """With neither a space nor anything to be about, it is every worktree."""

    space_id: str | None
    about: dict[str, str]
    """What the input or the state of a run that used the worktree holds."""
    keep_failed_seconds: float = 0


class WorktreeCleanup(Protocol):
    async def clean(self, scope: CleanupScope) -> dict[str, Json]:
        """Gives `removed` and `kept`, and for a sweep `removedClones`."""
