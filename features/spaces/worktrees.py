"""Giving a space a worktree of a repository, and keeping a record of each."""

import asyncio
import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from ...activities.context import WorkerContext
from ...control.services import Services
from ...engine.errors import StepError
from ...settings import Settings
from ...store.database import Database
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


async def source_named(settings: Settings, database: Database, context: WorkerContext, text: str) -> Source:
    """From a repository's id or full name, or a local path, each with `@branch` or without."""
    git = context.service(Git)
    if not text.isprintable():
        raise StepError(f"{text!r} cannot name a repository", retry=False)
    splits = [(text, ""), *((text[: at.start()], text[at.end() :]) for at in re.finditer("@", text[:4096]))]
    for name, branch in splits:
        if repo := await database.read(tables.repo_by_name, context.workspace_id, name):
            return await source_of(settings, context, repo, branch)
        path = Path(os.path.realpath(context.run_dir / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
        if name and len(name) < 4096 and await git.is_repository(path):
            return Source(None, path.name, path, await _local_commit(git, path, branch, text))
    remedy = "Register it with `stepwell repos add`, or give the path of a git repository's top folder"
    raise StepError(f"there is no repository '{text}'. {remedy}", retry=False)


async def source_of(settings: Settings, context: WorkerContext, repo: Repo, branch: str = "") -> Source:
    git, branch = context.service(Git), branch or repo.default_branch or ""
    if repo.local_path and await git.is_repository(path := Path(repo.local_path).resolve()):
        return Source(repo.id, repo.full_name, path, await _local_commit(git, path, branch, repo.full_name))
    if not repo.clone_url:
        raise StepError(f"{repo.local_path}, the path of '{repo.id}', is not a git repository on this worker")
    token = (await asyncio.to_thread(context.secret, repo.token_secret)).strip() if repo.token_secret else None
    clone = clone_of(settings.home, repo)
    await git.fetch(repo.clone_url, clone, token=token)
    names = (f"refs/remotes/origin/{branch}", branch) if branch else ("refs/stepwell/head",)
    return Source(repo.id, repo.full_name, clone, _found(await git.commit_of(clone, *names), branch, repo.full_name))


async def _local_commit(git: Git, path: Path, branch: str, name: str) -> str:
    names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}", branch) if branch else ("HEAD",)
    return _found(await git.commit_of(path, *names), branch, name)


def _found(commit: str | None, branch: str, name: str) -> str:
    if commit is None:
        raise StepError(f"{name} has no {f'branch, tag or commit {branch!r}' if branch else 'commits'}", retry=False)
    return commit


async def add_worktree(
    services: Services, context: WorkerContext, space_id: str, source: Source, *, writable: bool
) -> None:
    """A worktree that is ready is never touched again, since it may hold an agent's work."""
    branch = f"stepwell/{space_id.replace('.', '-')}" if writable else None
    worktree = await services.transact(_record, services.settings.home, context, space_id, source, branch)
    if worktree.ready:
        return

    git = context.service(Git)
    async with git.locked(Path(worktree.path)):
        ready = await services.database.read(tables.ready_worktrees, context.workspace_id, space_id)
        if all(one.path != worktree.path for one in ready):
            await git.add_worktree(source.repository, Path(worktree.path), worktree.base_commit, worktree.branch)
            await services.database.write(tables.mark_worktree, worktree, ready=True)


def _record(
    connection: Connection, home: Path, context: WorkerContext, space_id: str, source: Source, branch: str | None
) -> Worktree:
    tables.lock_space(connection, context.workspace_id, space_id)
    earlier = tables.worktrees_of(connection, context.workspace_id, space_id)
    if same := next((one for one in earlier if one.repository == str(source.repository)), None):
        return same
    folder = home / "spaces" / context.workspace_id / space_id
    short = re.sub(r"^\.+", "", source.name.rpartition("/")[2]) or "repo"
    taken = {text.casefold() for one in earlier for text in (one.path, one.repo_name)}
    ending = f"-{len(earlier) + 1}"
    worktree = Worktree(
        path=str(folder / short) + (ending if str(folder / short).casefold() in taken else ""),
        workspace_id=context.workspace_id,
        space_id=space_id,
        made_by_run=context.run_id,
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
