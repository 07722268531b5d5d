"""What GitHub steps need of the rest of Stepwell."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ...engine.jsondata import Json
from ..spaces.models import Space
from .github.site import Repository


@dataclass(frozen=True)
class Worktree:
    path: Path
    repository: Path
    base_commit: str


class GitHub(Protocol):
    async def repository(self, name: str) -> Repository:
        """By a registered one's id or full name, or any `owner/name`. Its tokens are masked from then on."""

    def masked(self, text: str) -> str:
        """As it may be shown in public."""

    def clone_of(self, repository: Repository, *, for_pulls: bool) -> Path:
        """Pull requests have a clone apart, so that their commits and its settings meet nobody's work."""

    async def check_out(self, space: Space, repository: Repository, clone: Path, commit: str) -> Space:
        """Gives the space a worktree at this commit, unless it has one of that clone."""

    async def worktree(self, space_id: str, repository: Repository | None) -> Worktree:
        """The space's worktree of this repository, or its only one."""

    async def secrets(self) -> dict[str, str]:
        """All of the workspace's, by name."""

    async def ask_to_publish(self, review: dict[str, Json]) -> str:
        """Starts a run of its own, once, that posts the review if a person approves. Gives its id."""
