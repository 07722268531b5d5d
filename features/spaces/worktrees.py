"""Giving a space a worktree of a repository, and keeping a record of each."""

import asyncio
import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from ...activities.step_services import StepService
from ...engine.errors import StepError
from . import tables
from .git import Git
from .tables import Repo, Worktree


@dataclass(frozen=True)
class Source:
    """What a worktree starts from."""

    repo_id: str | None
    name: str
    repository: Path
    commit: str


def clone_of(home: Path, repo: Repo) -> Path:
    """Stepwell's own bare clone. Another address gets another, so that two histories never mix."""
    address = hashlib.sha256((repo.clone_url or "").encode()).hexdigest()[:12]
    return home.joinpath("repos", repo.workspace_id, f"{repo.id}-{address}.git")


class Worktrees(StepService):
    async def source_named(self, text: str) -> Source:
        """From a repository's id or full name, or a local path, each with `@branch` or without."""
        context = self.context
        if not text.isprintable():
            raise StepError(f"{text!r} cannot name a repository", retry=False)
        splits = [(text, ""), *((text[: at.start()], text[at.end() :]) for at in re.finditer("@", text[:4096]))]
        for name, branch in splits:
            if repo := await self.services.database.read(tables.repo_by_name, context.workspace_id, name):
                return await self.source_of(repo, branch)
            path = Path(os.path.realpath(context.run_dir / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
            if name and len(name) < 4096 and _is_repository(path):
                return Source(None, path.name, path, await _local_commit(context.service(Git), path, branch, text))
        remedy = "Register it with `stepwell repos add`, or give the path of a git repository's top folder"
        raise StepError(f"there is no repository '{text}'. {remedy}", retry=False)

    async def source_of(self, repo: Repo, branch: str = "") -> Source:
        git, branch = self.context.service(Git), branch or repo.default_branch or ""
        if repo.local_path and _is_repository(path := Path(repo.local_path).resolve()):
            return Source(repo.id, repo.full_name, path, await _local_commit(git, path, branch, repo.full_name))
        if not repo.clone_url:
            raise StepError(f"{repo.local_path}, the path of '{repo.id}', is not a git repository on this worker")
        token = repo.token_secret and (await asyncio.to_thread(self.context.secret, repo.token_secret)).strip()
        clone = clone_of(self.services.settings.home, repo)
        await git.fetch(repo.clone_url, clone, token=token)
        names = (f"refs/remotes/origin/{branch}", branch) if branch else ("refs/stepwell/head",)
        return Source(repo.id, repo.full_name, clone, await _commit(git, clone, names, branch, repo.full_name))

    async def add(self, space_id: str, source: Source, *, writable: bool) -> None:
        """A worktree that is ready is never touched again, since it may hold an agent's work."""
        branch = f"stepwell/{space_id.replace('.', '-')}" if writable else None
        worktree = await self.services.transact(self._record, space_id, source, branch)
        if worktree.ready:
            return
        git = self.context.service(Git)
        async with git.locked(Path(worktree.path)):
            ready = await self.services.database.read(tables.ready_worktrees, self.context.workspace_id, space_id)
            if all(one.path != worktree.path for one in ready):
                await git.add_worktree(source.repository, Path(worktree.path), worktree.base_commit, worktree.branch)
                await self.services.database.write(tables.mark_worktree, worktree, ready=True)

    def _record(self, connection: Connection, space_id: str, source: Source, branch: str | None) -> Worktree:
        tables.lock_space(connection, self.context.workspace_id, space_id)
        earlier = tables.worktrees_of(connection, self.context.workspace_id, space_id)
        if same := next((one for one in earlier if one.repository == str(source.repository)), None):
            return same
        folder = self.services.settings.home / "spaces" / self.context.workspace_id / space_id
        short = re.sub(r"^\.+", "", source.name.rpartition("/")[2]) or "repo"
        taken = {text.casefold() for one in earlier for text in (one.path, one.repo_name)}
        ending = f"-{len(earlier) + 1}"
        worktree = Worktree(
            path=str(folder / short) + (ending if str(folder / short).casefold() in taken else ""),
            workspace_id=self.context.workspace_id,
            space_id=space_id,
            made_by_run=self.context.run_id,
            repo_id=source.repo_id,
            repo_name=source.name + (ending if source.name.casefold() in taken else ""),
            repository=str(source.repository),
            branch=branch,
            base_commit=source.commit,
            ready=False,
            created_at=time.time(),
        )
        tables.add_worktree(connection, worktree)
        return worktree


def _is_repository(folder: Path) -> bool:
    """Itself, and not merely a folder in one."""
    return any(all(os.path.lexists(folder / name) for name in names) for names in ([".git"], ["HEAD", "objects"]))


async def _local_commit(git: Git, path: Path, branch: str, name: str) -> str:
    names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", branch) if branch else ("HEAD",)
    return await _commit(git, path, names, branch, name)


async def _commit(git: Git, repository: Path, names: tuple[str, ...], branch: str, name: str) -> str:
    if (commit := await git.commit_of(repository, *names)) is None:
        raise StepError(f"{name} has no {f'branch, tag or commit {branch!r}' if branch else 'commits'}", retry=False)
    return commit
