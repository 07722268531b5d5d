"""The sandbox for Node, npm and esbuild when they work for someone other than the owner."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ...control.access.trust import Trust
from ...control.rights import OWNERS, Rights, rights_of
from ...control.services import Services
from ...engine.bodies import StepContext
from ...store.tables.access import Authors
from .launcher import Captured, run_captured
from .sandbox import Confinement, Launch, Mount, Sandboxes

PACKAGES = "npm"
"""The folder in the home. The user's cache, where the owner's are, is shared by all workspaces."""


@dataclass(frozen=True)
class Confined:
    """Where one is asked for, None stands for the owner."""

    context: StepContext
    rights: Rights

    @property
    def packages(self) -> Path:
        return self.context.service(Sandboxes).settings.home / PACKAGES / self.context.workspace_id

    @property
    def listed(self) -> list[Mount]:
        return [Mount(path, writable=True) for path in self.rights.paths]

    async def refusal(self) -> str | None:
        return await Confinement(self.context, (), open_network=True).refusal()

    @asynccontextmanager
    async def launch(
        self, command: Sequence[str], variables: Mapping[str, str], mounts: Sequence[Mount]
    ) -> AsyncIterator[Launch]:
        async with aclosing(Confinement(self.context, mounts, open_network=True)) as confinement:
            yield await confinement.program(command, variables)


async def confined_step(context: StepContext) -> Confined | None:
    rights = await context.service(Trust).rights()
    return None if rights.unconfined else Confined(context, rights)


async def confined_outside_runs(
    services: Services, workspace: str, authors: Authors, log: Callable[[str], object]
) -> Confined | None:
    """For a trigger's hooks, and for the check of an upload."""
    rights = await services.database.read(rights_of, workspace, authors) if authors else OWNERS
    return None if rights.unconfined else Confined(cast(StepContext, _NoStep(services, workspace, log)), rights)


async def run_tool(
    confined: Confined | None,
    command: Sequence[str],
    variables: Mapping[str, str],
    folder: Path,
    mounts: Sequence[Mount],
    stdin: bytes = b"",
) -> Captured:
    if not confined:
        return await run_captured(command, env=variables, cwd=folder, stdin=stdin)
    async with confined.launch(command, variables, mounts) as launch:
        return await run_captured(
            launch.command, env=launch.environment, cwd=folder, stdin=stdin, sandbox=launch.sandbox
        )


@dataclass(frozen=True)
class _NoStep:
    """As much of a step's context as a sandbox needs."""

    services: Services
    workspace_id: str
    log: Callable[[str], object]

    def service(self, kind: type[Sandboxes]) -> Sandboxes:
        return kind(self.services, cast(Any, self))
