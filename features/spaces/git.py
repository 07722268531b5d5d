"""Running git. Nothing here runs a repository's hooks."""

import asyncio
import base64
import hashlib
import os
import re
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from copy import copy
from pathlib import Path
from typing import Self

from ...activities.context import WorkerContext
from ...activities.excerpts import tail
from ...activities.locks import FileLock
from ...activities.processes.launcher import run_captured
from ...activities.processes.sandbox import Sandbox, Sandboxes, git_environment
from ...control.services import Services
from ...engine.errors import StepError

FETCHED = "stepwell-fetched"
"""A file in each of Stepwell's clones, as old as its last fetch."""
# How the worker's machine reaches a remote. An agent's commands get none of these.
_FOR_REMOTES = (
    *("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "SSL_CERT_FILE"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)
_COMMIT_REFS = "refs/stepwell/commits/"
"""Each is named by when it was fetched, and its commit."""
_FETCHED_AT = re.compile(r"/([0-9]+)-")


def login_for(url: str, token: str | None) -> dict[str, str]:
    """For this address alone. Settings go by the environment, so it is in no file and no command line."""
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {f"http.{url}.extraHeader": f"Authorization: Basic {login}"} if token else {}


class GitFailed(StepError):
    """git ran, and said no."""


class Git:
    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._context, self._locks = context, services.settings.home / "repos" / ".locks"
        self._sandbox: Sandbox | None = None

    def confined(self, sandbox: Sandbox) -> Self:
        """For a worktree, where an agent may have named a program in git's settings."""
        git = copy(self)
        git._sandbox = sandbox
        return git

    async def sandbox_for(self, worktree: Path, repository: Path) -> Sandbox:
        """One in which the worktree may be changed. `repository` must come from Stepwell's own records."""
        folders = await self.folders_of({worktree: repository})
        return await asyncio.to_thread(self._context.service(Sandboxes).for_worktrees, folders, writable=True)

    async def run(self, folder: Path, *arguments: str, config: Mapping[str, str] | None = None) -> str:
        """What git prints. Raises GitFailed."""
        command = self._sandbox.around(["git", *arguments]) if self._sandbox else ["git", *arguments]
        environment = {name: os.environ[name] for name in _FOR_REMOTES if name in os.environ} | git_environment(config)
        done = await run_captured(command, env=environment, cwd=folder)
        if done.code:
            raise GitFailed(f"git {arguments[0]} failed: {tail(done.stderr, 1500)}")
        return os.fsdecode(done.stdout).rstrip("\n")

    async def folder_of(self, repository: Path) -> Path:
        """Where git keeps what all the repository's worktrees share."""
        return Path(await self.run(repository, "rev-parse", "--path-format=absolute", "--git-common-dir"))

    async def folders_of(self, repositories: Mapping[Path, Path]) -> dict[Path, Path]:
        """Takes each worktree's repository, and gives each worktree's git folder."""
        return {worktree: await self.folder_of(repository) for worktree, repository in repositories.items()}

    async def fetch(self, url: str, clone: Path, *refspecs: str, token: str | None = None) -> None:
        """Into a bare clone, made if need be; by default the branches and HEAD, under refs/remotes/origin."""
        config = login_for(url, token)
        wanted = refspecs or ("+refs/heads/*:refs/remotes/origin/*", "+HEAD:refs/stepwell/head")
        async with self.locked(clone):
            clone.mkdir(parents=True, exist_ok=True)
            (clone / FETCHED).touch()
            await self.run(clone, "init", "--quiet", "--bare", "--template=")
            await self.run(clone, "config", "--", "remote.origin.url", url)
            await self.run(clone, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
            await self.run(clone, "fetch", "--quiet", "--prune", "--", "origin", *wanted, config=config)

    async def fetch_commits(self, url: str, clone: Path, commits: Iterable[str], token: str | None) -> None:
        """By their ids. They are kept until `forget_commits`."""
        await self.fetch(
            url, clone, *(f"+{sha}:{_COMMIT_REFS}{int(time.time())}-{sha}" for sha in commits), token=token
        )

    async def forget_commits(self, clone: Path, fetched_before: float) -> bool:
        """Whether there were any. A worktree keeps its own commit."""
        names = (await self.run(clone, "for-each-ref", "--format=%(refname)", _COMMIT_REFS)).split()
        old = [name for name in names if not (when := _FETCHED_AT.search(name)) or int(when[1]) < fetched_before]
        for name in old:
            await self.run(clone, "update-ref", "-d", name)
        return bool(old)

    async def commit_of(self, repository: Path, *names: str) -> str | None:
        """The commit of the first of these names that has one."""
        await self.run(repository, "rev-parse", "--git-dir")
        for name in names:
            try:
                return await self.run(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
            except GitFailed:
                continue
        return None

    async def add_worktree(self, repository: Path, path: Path, commit: str, branch: str | None) -> None:
        """Replaces whatever an interrupted call left at `path`. With no branch, the head is detached."""
        async with self.locked(repository):
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            if branch and not await self.commit_of(repository, f"refs/heads/{branch}"):
                await self.run(repository, "branch", "--no-track", "--", branch, commit)
            # Forced twice, since an interrupted call leaves its worktree registered and locked.
            head = ("--", str(path), branch) if branch else ("--detach", "--", str(path), commit)
            await self.run(repository, "worktree", "add", "--quiet", "--force", "--force", *head)

    @asynccontextmanager
    async def locked(self, repository: Path) -> AsyncIterator[None]:
        """Across processes. git fails, where it could wait, when two commands want one of its own locks."""
        self._locks.mkdir(parents=True, exist_ok=True)
        with FileLock(self._locks / hashlib.sha256(os.fsencode(repository)).hexdigest()) as lock:
            await lock.wait()
            yield
