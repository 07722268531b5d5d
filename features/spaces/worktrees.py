"""Giving a space a worktree, and removing it once nothing needs it and nothing in it would be lost."""

import asyncio
import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from ...activities.step_services import StepService
from ...engine.errors import StepError
from ...engine.jsondata import Json, folded
from ...store import runs
from ...store.values import RunValues
from . import tables
from .git import FETCHED, Git, GitFailed
from .models import CleanupScope
from .tables import Repo, Worktree

_KEEP_SECONDS = 7 * 86_400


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


def _why_needed(connection: Connection, worktree: Worktree, keep_failed_seconds: float) -> str | None:
    users = tables.runs_using(connection, worktree)
    if open_run := next((run for run in users if run.finished_at is None), None):
        return f"the run {open_run.id} uses it, and has not ended"
    last = next((run for run in reversed(users) if not run.parent_run_id), None)
    if last and last.status == "failed" and time.time() < (last.finished_at or 0) + keep_failed_seconds:
        return f"the run {last.id} failed, and a retry would need it"
    return None


def _withdraw(connection: Connection, worktree: Worktree) -> str | None:
    """From here on, a run that opens the space waits for the folder's lock and makes it anew."""
    tables.lock_space(connection, worktree.workspace_id, worktree.space_id)
    if not (reason := _why_needed(connection, worktree, 0)):
        tables.mark_worktree(connection, worktree, ready=False)
    return reason


def _forget(connection: Connection, worktree: Worktree) -> None:
    tables.lock_space(connection, worktree.workspace_id, worktree.space_id)
    if not _why_needed(connection, worktree, 0):
        tables.delete_worktree(connection, worktree)


class WorktreeCleanup(StepService):
    async def clean(self, scope: CleanupScope) -> dict[str, Json]:
        """Gives `removed` and `kept`, and for a sweep `removedClones`."""
        report: dict[str, Json] = {"removed": [], "kept": []}
        database = self.services.database
        for worktree in await database.read(tables.worktrees_of, self.context.workspace_id, scope.space_id):
            if scope.about and not await asyncio.to_thread(self._is_about, worktree, scope.about):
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
            report["removedClones"] = await self._clean_clones()
        return report

    async def _remove(self, worktree: Worktree) -> str | None:
        """Or says why not."""
        git, database = self.context.service(Git), self.services.database
        path, repository = Path(worktree.path), Path(worktree.repository)
        async with git.locked(path):
            remover = git
            if is_there := os.path.lexists(path):
                sandbox = await git.sandbox_for(path, repository)
                remover = git.confined(sandbox.writing(path.parent, await git.folder_of(repository) / "worktrees"))
                if reason := await self._unsaved_work(git, git.confined(sandbox), worktree):
                    return reason
            elif self.services.settings.temporal_address and not path.parent.exists():
                return "it is not on this worker"
            if reason := await database.write(_withdraw, worktree):
                return reason
            async with git.locked(repository):
                try:
                    # Never forced: git looks once more for changes, and honours a lock.
                    await remover.run(repository, "worktree", "remove", "--", str(path))
                except StepError:
                    if is_there:
                        await database.write(tables.mark_worktree, worktree, ready=worktree.ready)
                        raise
                with suppress(StepError):
                    if worktree.branch and not await _unpushed(git, worktree, f"refs/heads/{worktree.branch}"):
                        await git.run(repository, "branch", "--delete", "--force", "--", worktree.branch)
            await database.write(_forget, worktree)
            with suppress(OSError):
                path.parent.rmdir()
        return None

    async def _unsaved_work(self, git: Git, inside: Git, worktree: Worktree) -> str | None:
        path = Path(worktree.path)
        if path.is_symlink() or not (path / ".git").is_file():
            return "it is no longer the worktree that Stepwell made"
        if await inside.run(path, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"):
            return "it has changes that are not committed"
        head = await inside.run(path, "rev-parse", "HEAD")
        if await _unpushed(git, worktree, head):
            # A push straight to an address leaves no trace in Stepwell's clone.
            repo = await self.services.database.read(tables.repo_by_name, worktree.workspace_id, worktree.repo_id or "")
            if repo and repo.clone_url and str(clone_of(self.services.settings.home, repo)) == worktree.repository:
                with suppress(GitFailed):
                    await self.context.service(Worktrees).source_of(repo)
        count = await _unpushed(git, worktree, head)
        return f"it has {count} commit{'s that are' if count > 1 else ' that is'} not pushed" if count else None

    def _is_about(self, worktree: Worktree, about: dict[str, str]) -> bool:
        """Blocks."""
        database = self.services.database
        for run in database.read_now(tables.runs_using, worktree):
            names: dict[str, Json] = {"repo_full_name": worktree.repo_name}
            for part in ("input", "state"):
                if (value := database.read_now(runs.data, run.id, part)) is not None:
                    names |= RunValues(self.services.values, worktree.workspace_id, run.family).resolve(value)
            if all(folded(names.get(name)) == folded(wanted) for name, wanted in about.items()):
                return True
        return False

    async def _clean_clones(self) -> list[str]:
        """Removes the clones that nothing needs, and gives them. The others lose what nothing in them needs."""
        git, folder = self.context.service(Git), self.services.settings.home / "repos" / self.context.workspace_id
        trash, removed, since = folder / ".removing", [], time.time() - _KEEP_SECONDS
        for clone in sorted([*folder.glob("*.git"), *folder.glob("github/*.git"), *folder.glob("pulls/*.git")]):
            async with git.locked(clone):
                try:
                    if not await self._is_needed(git, clone, since):
                        # In one move, so that a crash leaves no half of a clone for the next fetch to trust.
                        trash.mkdir(exist_ok=True)
                        clone.rename(trash / str(time.time_ns()))
                        removed.append(str(clone))
                        self.context.log(f"Removed {clone}")
                    else:
                        only_if_due = () if await git.forget_commits(clone, since) else ("--auto",)
                        config = {"gc.auto": "1000", "gc.autoDetach": "false"}
                        await git.run(clone, "gc", "--quiet", *only_if_due, config=config)
                except (StepError, OSError) as error:
                    self.context.log(f"Kept {clone} as it is: {error}")
        await asyncio.to_thread(shutil.rmtree, trash, ignore_errors=True)
        return removed

    async def _is_needed(self, git: Git, clone: Path, since: float) -> bool:
        """A fresh fetch counts: its run may be about to add a worktree. A branch or a stash may be the only copy."""
        if (mark := clone / FETCHED).exists() and mark.stat().st_mtime > since:
            return True
        if any(clone.glob("worktrees/*")) or await self.services.database.read(tables.has_worktree, str(clone)):
            return True
        return bool(await git.run(clone, "--git-dir=.", "for-each-ref", "--count=1", "refs/heads", "refs/stash"))


async def _unpushed(git: Git, worktree: Worktree, tip: str) -> int:
    known = worktree.base_commit, "--remotes"
    return int(await git.run(Path(worktree.repository), "rev-list", "--count", tip, "--not", *known, "--"))
