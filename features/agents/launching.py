"""How the programs of one agent are started: its commands, its MCP servers, or the coding agent itself."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TextIO

from ...activities.processes.sandbox import Sandbox, Sandboxes, can_confine, sandbox_for
from ...engine.context import StepContext
from ...engine.errors import StepError
from ..spaces.git import COMMITTER, git_environment
from ..spaces.models import Space
from .spec import AgentSpec

NO_SANDBOX = (
    "this worker cannot confine programs, which takes Linux with Landlock. "
    "To let them reach all that the worker's user can, set `sandbox: false`"
)


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, str]


class Launcher:
    def __init__(
        self, context: StepContext, agent_id: str | None, agent: AgentSpec, space: Space | None, *, read_only: bool
    ) -> None:
        self._context, self._agent_id, self._agent = context, agent_id, agent
        self._repositories, self._read_only = space.repositories if space else {}, read_only

    @property
    def may_launch(self) -> bool:
        return not self._agent.sandbox or can_confine()

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    async def aclose(self) -> None:
        if "_scratch" in vars(self):
            await asyncio.to_thread(self._scratch.cleanup)

    def empty_folder(self) -> str:
        return tempfile.mkdtemp(dir=self._scratch.name)

    def log_file(self) -> TextIO:
        """For a program's stderr, where the program may open it again as /dev/stderr."""
        return Path(self.empty_folder(), "stderr").open("a+", errors="replace")

    async def program(
        self, command: Sequence[str], variables: Mapping[str, str], readable: Sequence[Path] = ()
    ) -> Launch:
        """Its environment has nothing of the worker's own, and a name to commit under."""
        if not self.may_launch:
            raise StepError(f"cannot start {command[0]}: {NO_SANDBOX}", retry=False)
        environment = git_environment(COMMITTER)
        if not shutil.which(command[0], path=variables.get("PATH", environment["PATH"])):
            remedy = "Install it on the worker, or correct the agent's `command`"
            raise StepError(f"cannot start {command[0]}: there is no such program. {remedy}", retry=False)
        if not self._agent.sandbox:
            return Launch(list(command), {**environment, **variables})
        sandboxes, scratch = self._context.service(Sandboxes), self._scratch.name
        home = await asyncio.to_thread(sandboxes.home_of, self._agent_id)
        granted = (Path(os.path.realpath(os.path.expanduser(path))) for path in self._agent.writable_paths)  # noqa: PTH111
        sandbox = (await self._sandbox(writable=not self._read_only)).writing(home, Path(scratch), *granted)
        ports = await asyncio.to_thread(sandboxes.temporal_ports)
        sandbox = replace(sandbox, readable=(*sandbox.readable, *readable), closed_ports=ports)
        # Claude Code does not follow TMPDIR.
        own = {"HOME": str(home), "TMPDIR": scratch, "CLAUDE_CODE_TMPDIR": scratch}
        return Launch(sandbox.around(command), {**environment, **own, **variables})

    async def reading_git(self, *arguments: str) -> Launch:
        """Confined too, since a command beside it may turn a folder into a link just as git comes to it."""
        return Launch((await self._sandbox(writable=False)).around(["git", *arguments]), git_environment())

    async def _sandbox(self, *, writable: bool) -> Sandbox:
        return await sandbox_for(self._context, self._repositories, writable=writable)
