"""Removing the worktrees that Stepwell made, once nothing needs them and nothing in them would be lost."""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, delete, literal, select, update

from ...activities.processes.sandbox import sandbox_for
from ...activities.step_services import StepService
from ...control.services import Services
from ...engine.errors import StepError
from ...engine.jsondata import Json, folded
from ...store import runs
from ...store.database import advisory_lock
from ...store.runs import PipelineRun
from ...store.tables.runs import runs as runs_table
from ...store.values import RunValues
from ..code_index.models import CleanupScope
from . import repo_rows
from .clones import tidy_clones
from .git import Git, GitFailed
from .tables import space_uses, worktrees
from .worktrees import Worktree, clone_of, source_of


def _users(connection: Connection, worktree: Worktree) -> Sequence[PipelineRun]:
    """The runs that used its space, with their retries, parents and children; oldest first."""
    used = select(space_uses.c.run_id).filter_by(workspace_id=worktree.workspace_id, space_id=worktree.space_id)
    families = select(runs_table.c.family).where(runs_table.c.id.in_(used.union(select(literal(worktree.made_by_run)))))
    query = select(runs_table).where(runs_table.c.family.in_(families.correlate(None)))
    return connection.execute(query.order_by(runs_table.c.number)).all()


def _of_workspace(connection: Connection, workspace: str, space_id: str | None) -> Sequence[Worktree]:
    query = select(worktrees).filter_by(workspace_id=workspace).order_by(worktrees.c.created_at)
    return connection.execute(query.filter_by(space_id=space_id) if space_id else query).all()


def _is_about(services: Services, worktree: Worktree, about: dict[str, str]) -> bool:
    """Blocks."""
    for run in services.database.read_now(_users, worktree):
        names: dict[str, Json] = {"repo_full_name": worktree.repo_name}
        for part in ("input", "state"):
            if (value := services.database.read_now(runs.data, run.id, part)) is not None:
                names |= RunValues(services.values, run.workspace_id, run.family).resolve(value)
        if all(folded(names.get(name)) == folded(wanted) for name, wanted in about.items()):
            return True
    return False


def _why_needed(connection: Connection, worktree: Worktree, keep_failed_seconds: float) -> str | None:
    users = _users(connection, worktree)
    if open_run := next((run for run in users if run.finished_at is None), None):
        return f"the run {open_run.id} uses it, and has not ended"
    last = next((run for run in reversed(users) if not run.parent_run_id), None)
    if last and last.status == "failed" and time.time() < last.finished_at + keep_failed_seconds:
        return f"the run {last.id} failed, and a retry would need it"
    return None


def _mark(connection: Connection, worktree: Worktree, *, ready: bool) -> None:
    connection.execute(update(worktrees).filter_by(path=worktree.path).values(ready=ready))


def _withdraw(connection: Connection, worktree: Worktree) -> str | None:
    """From here on, a run that opens the space waits for its turn at the folder and makes it anew."""
    advisory_lock(connection, "space", worktree.workspace_id, worktree.space_id)
    if not (reason := _why_needed(connection, worktree, 0)):
        _mark(connection, worktree, ready=False)
    return reason


def _forget(connection: Connection, worktree: Worktree) -> None:
    advisory_lock(connection, "space", worktree.workspace_id, worktree.space_id)
    if not _why_needed(connection, worktree, 0):
        connection.execute(delete(worktrees).filter_by(path=worktree.path))


class WorktreeCleanupOf(StepService):
    async def clean(self, scope: CleanupScope) -> dict[str, Json]:
        report: dict[str, Json] = {"removed": [], "kept": []}
        database = self.services.database
        for worktree in await database.read(_of_workspace, self.context.workspace_id, scope.space_id):
            if scope.about and not await asyncio.to_thread(_is_about, self.services, worktree, scope.about):
                continue
            try:
                reason = await database.read(_why_needed, worktree, scope.keep_failed_seconds)
                reason = reason or await self._remove(worktree)
            except StepError as error:
                reason = str(error)
            entry = {"path": worktree.path, "spaceId": worktree.space_id, "repo": worktree.repo_name}
            report["kept" if reason else "removed"].append(entry | ({"reason": reason} if reason else {}))
            self.context.log(f"Kept {worktree.path}: {reason}" if reason else f"Removed {worktree.path}")
        if not scope.space_id and not scope.about:
            report["removedClones"] = await tidy_clones(self.services, self.context)
        return report

    async def _remove(self, worktree: Worktree) -> str | None:
        """Or says why not."""
        git, database = self.context.service(Git), self.services.database
        path, repository = Path(worktree.path), Path(worktree.repository)
        async with git.turn_at(path):
            remover = git
            if is_there := os.path.lexists(path):
                sandbox = await sandbox_for(self.context, {path: repository}, writable=True)
                remover = git.confined(
                    sandbox.writing(path.parent, await git.folder_of(repository) / "worktrees").around
                )
                if reason := await self._why_precious(git, git.confined(sandbox.around), worktree):
                    return reason
            elif self.services.settings.temporal_address and not path.parent.exists():
                return "it is not on this worker"
            if reason := await database.write(_withdraw, worktree):
                return reason
            async with git.turn_at(repository):
                try:
                    # Never forced: git looks once more for changes, and honours a lock.
                    await remover.run(repository, "worktree", "remove", "--", str(path))
                except StepError:
                    if is_there:
                        await database.write(_mark, worktree, ready=worktree.ready)
                        raise
                with suppress(StepError):
                    if worktree.branch and not await _unpushed(git, worktree, f"refs/heads/{worktree.branch}"):
                        await git.run(repository, "branch", "--delete", "--force", "--", worktree.branch)
            await database.write(_forget, worktree)
            with suppress(OSError):
                path.parent.rmdir()
        return None

    async def _why_precious(self, git: Git, inside: Git, worktree: Worktree) -> str | None:
        path = Path(worktree.path)
        if path.is_symlink() or not (path / ".git").is_file():
            return "it is no longer the worktree that Stepwell made"
        if await inside.run(path, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"):
            return "it has changes that are not committed"
        head = await inside.run(path, "rev-parse", "HEAD")
        if await _unpushed(git, worktree, head):
            # A push straight to an address leaves no trace in Stepwell's clone.
            repo = await self.services.database.read(repo_rows.by_name, worktree.workspace_id, worktree.repo_id or "")
            if repo and repo.clone_url and str(clone_of(self.services, repo)) == worktree.repository:
                with suppress(GitFailed):
                    await source_of(self.services, self.context, repo)
        count = await _unpushed(git, worktree, head)
        return f"it has {count} commit{'s that are' if count > 1 else ' that is'} not pushed" if count else None


async def _unpushed(git: Git, worktree: Worktree, tip: str) -> int:
    known = worktree.base_commit, "--remotes"
    return int(await git.run(Path(worktree.repository), "rev-list", "--count", tip, "--not", *known, "--"))
