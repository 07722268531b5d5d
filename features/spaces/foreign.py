"""Repositories on the worker that others than the owner can write. git reads those confined."""

import asyncio
from pathlib import Path

from ...control.services import Services
from ...engine.errors import StepError
from ...store import grants
from . import tables
from .objects import Folders, folders_of, is_repository
from .stores import spaces_folder
from .tables import Worktree


async def checked_folders(services: Services, workspace: str, path: Path, *, is_the_owners: bool) -> Folders:
    """Of the repository at a real path. One that others can write must not lead git to another."""
    home = services.settings.home
    folders = await asyncio.to_thread(folders_of, path)
    given = await services.database.read(grants.of_workspace, workspace)
    listed = [Path(grant.value) for grant in given if grant.kind == grants.PATH]
    stepwells = [(home / name).resolve() for name in (".", "repos", "runs", "spaces")]

    def is_listed(folder: Path) -> bool:
        return any(map(folder.is_relative_to, listed)) and not any(map(folder.is_relative_to, stepwells))

    if is_the_owners and not is_listed(path) and not path.is_relative_to(spaces_folder(home).resolve()):
        return folders
    if not all(one.is_relative_to(path) or is_listed(one) for one in (folders.own, folders.common, *folders.objects)):
        cause = f"others than the owner can write in {path}, and its git files lead out of it"
        raise StepError(f"{cause}. Name the repository that they lead to", retry=False)
    return folders._replace(foreign=True)


async def repository_of(services: Services, row: Worktree) -> Folders | None:
    """Of a checkout that has no store to say so. None if it is gone."""
    made = {one.path: one for one in await services.database.read(tables.worktrees_of, row.workspace_id, None)}
    # A worktree that was made of another belongs to that one's repository.
    while row.repository in made:
        row = made.pop(row.repository)
    if not is_repository(path := Path(row.repository).resolve()):
        return None
    is_a_runs = Path(row.repository).is_relative_to((services.settings.home / "runs").resolve())
    if is_a_runs and path != Path(row.repository):
        return None
    return await checked_folders(services, row.workspace_id, path, is_the_owners=not is_a_runs)
