"""The git port, and its implementation on the `git` program. Nothing here runs a repository's hooks."""

import asyncio
import base64
import hashlib
import os
import shutil
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Protocol

from ...activities.excerpts import tail
from ...activities.locks import FileLock
from ...activities.processes.environment import minimal_environment
from ...engine.errors import StepError

COMMITTER = {"user.name": "Stepwell", "user.email": "stepwell@localhost", "commit.gpgSign": "false"}
FETCHED = "stepwell-fetched"
"""A file in each of Stepwell's clones, as old as its last fetch."""

_ALWAYS = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "gc.auto": "0", "maintenance.auto": "false"}
# How the worker's machine reaches a remote. An agent's commands get none of these.
_FOR_REMOTES = (
    *("SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GIT_SSL_CAINFO", "SSL_CERT_FILE"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)
_POLL_SECONDS = 0.05


def git_environment(config: Mapping[str, str] | None = None) -> dict[str, str]:
    """A minimal environment, in which git asks nobody for a password and runs no hook."""
    settings = {**_ALWAYS, **(config or {})}
    environment = {**minimal_environment(), "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


def login_for(url: str, token: str | None) -> dict[str, str]:
    """For this address alone. Settings go by the environment, so it is in no file and no command line."""
    login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    return {f"http.{url}.extraHeader": f"Authorization: Basic {login}"} if token else {}


class GitFailed(StepError):
    """git ran, and said no."""


class Git(Protocol):
    async def run(self, folder: Path, *arguments: str, config: Mapping[str, str] | None = None) -> str:
        """What git prints. Raises GitFailed."""

    def confined(self, around: Callable[[Sequence[str]], list[str]]) -> "Git":
        """For a worktree, where an agent may have named a program in git's settings. Give it `Sandbox.around`."""

    async def folder_of(self, repository: Path) -> Path:
        """Where git keeps what all the repository's worktrees share."""

    async def is_repository(self, folder: Path) -> bool:
        """Itself, and not merely a folder in one."""

    async def fetch(self, url: str, clone: Path, *refspecs: str, token: str | None = None) -> None:
        """Into a bare clone, made if need be; by default the branches and HEAD, under refs/remotes/origin."""

    async def commit_of(self, repository: Path, *names: str) -> str | None:
        """The commit of the first of these names that has one."""

    async def add_worktree(self, repository: Path, path: Path, commit: str, branch: str | None) -> None:
        """Replaces whatever an interrupted call left at `path`. With no branch, the head is detached."""

    def turn_at(self, repository: Path) -> AbstractAsyncContextManager[None]:
        """Waits for whoever else has a turn at this folder, in any process."""


class GitProgram:
    def __init__(self, locks: Path, around: Callable[[Sequence[str]], list[str]] = list) -> None:
        self._locks, self._around = locks, around

    def confined(self, around: Callable[[Sequence[str]], list[str]]) -> Git:
        return GitProgram(self._locks, around)

    async def run(self, folder: Path, *arguments: str, config: Mapping[str, str] | None = None) -> str:
        from ...activities.processes.process import run_process

        output = {"stdout": bytearray(), "stderr": bytearray()}
        environment = {name: os.environ[name] for name in _FOR_REMOTES if name in os.environ} | git_environment(config)
        code = await run_process(
            self._around(["git", *arguments]),
            env=environment,
            cwd=folder,
            on_output=lambda name, data: output[name].extend(data),
        )
        if code:
            raise GitFailed(f"git {arguments[0]} failed: {tail(output['stderr'].decode(errors='replace'), 1500)}")
        return os.fsdecode(bytes(output["stdout"])).rstrip("\n")

    async def folder_of(self, repository: Path) -> Path:
        return Path(await self.run(repository, "rev-parse", "--path-format=absolute", "--git-common-dir"))

    async def is_repository(self, folder: Path) -> bool:
        return any(all(os.path.lexists(folder / name) for name in names) for names in ([".git"], ["HEAD", "objects"]))

    async def fetch(self, url: str, clone: Path, *refspecs: str, token: str | None = None) -> None:
        config = login_for(url, token)
        wanted = refspecs or ("+refs/heads/*:refs/remotes/origin/*", "+HEAD:refs/stepwell/head")
        async with self.turn_at(clone):
            clone.mkdir(parents=True, exist_ok=True)
            (clone / FETCHED).touch()
            await self.run(clone, "init", "--quiet", "--bare", "--template=")
            await self.run(clone, "config", "--", "remote.origin.url", url)
            await self.run(clone, "config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
            await self.run(clone, "fetch", "--quiet", "--prune", "--", "origin", *wanted, config=config)

    async def commit_of(self, repository: Path, *names: str) -> str | None:
        await self.run(repository, "rev-parse", "--git-dir")
        for name in names:
            try:
                return await self.run(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
            except GitFailed:
                continue
        return None

    async def add_worktree(self, repository: Path, path: Path, commit: str, branch: str | None) -> None:
        async with self.turn_at(repository):
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            if branch and not await self.commit_of(repository, f"refs/heads/{branch}"):
                await self.run(repository, "branch", "--no-track", "--", branch, commit)
            # Forced twice, since an interrupted call leaves its worktree registered and locked.
            head = ("--", str(path), branch) if branch else ("--detach", "--", str(path), commit)
            await self.run(repository, "worktree", "add", "--quiet", "--force", "--force", *head)

    @asynccontextmanager
    async def turn_at(self, repository: Path) -> AsyncIterator[None]:
        """git fails, where it could wait, when two commands want one of its locks."""
        self._locks.mkdir(parents=True, exist_ok=True)
        with FileLock(self._locks / hashlib.sha256(os.fsencode(repository)).hexdigest()) as lock:
            while not lock.try_acquire():
                await asyncio.sleep(_POLL_SECONDS)
            yield
