"""What a confined program may reach: a script, an agent's, or git, whose settings an agent may have written."""

import asyncio
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, TextIO, TypeAlias

import psutil
from sqlalchemy import make_url

from ...control.services import Services
from ...engine.bodies import StepContext
from ...engine.errors import StepError
from ..context import WorkerContext

_LOGINS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".pgpass"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".config/temporalio", ".npmrc", ".pypirc"),
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
# Never `config`, `hooks` or `info`, which name programs that git would run outside any sandbox.
_COMMITS_GO_TO = ("objects", "refs", "reftable", "logs", "lfs", "rr-cache")
_WEB_PORTS = (80, 443)
COMMITTER = {"user.name": "Stepwell", "user.email": "stepwell@localhost", "commit.gpgSign": "false"}
_GIT_CONFIG = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "gc.auto": "0", "maintenance.auto": "false"}
NO_SANDBOX = (
    "this worker cannot confine programs, which takes Linux with Landlock. "
    "To let them reach all that the worker's user can, set `sandbox: false`"
)


GitFolders: TypeAlias = Mapping[Path, Path]
"""For each worktree, the git folder of its repository."""


def git_environment(config: Mapping[str, str] | None = None) -> dict[str, str]:
    """Variables with which git asks nobody for a password and runs no hook."""
    settings = {**_GIT_CONFIG, **(config or {})}
    environment = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


@cache
def can_confine() -> bool:
    import landlockpy

    try:
        return landlockpy.supported()
    except OSError:  # A container's seccomp profile may refuse the call.
        return False


@dataclass(frozen=True)
class Sandbox:
    hidden: tuple[Path, ...]
    """All else may be read."""
    readable: tuple[Path, ...]
    writable: tuple[Path, ...]
    closed_ports: tuple[int, ...] | None = None
    """None: all."""

    def writing(self, *paths: Path) -> "Sandbox":
        return replace(self, writable=(*self.writable, *paths))

    def around(self, command: Sequence[str]) -> list[str]:
        """The command, confined if this system can do that."""
        if not can_confine():
            return list(command)
        import landlockpy

        program, libraries = Path(__file__).with_name("confining.py"), Path(landlockpy.__file__).parents[1]
        rules = json.dumps(asdict(self), default=str)
        return [sys.executable, "-I", "-S", str(program), rules, str(libraries), *command]


class Sandboxes:
    """Of a step's workspace. A method that is not async blocks."""

    def __init__(self, services: Services, context: WorkerContext) -> None:
        self._services, self._context = services, context
        self._settings, self._workspace = services.settings, context.workspace_id

    async def git_folders_of(self, space_id: str | None) -> GitFolders:
        return await self._services.hooks.space_git_folders(self._context, space_id) if space_id else {}

    def for_worktrees(self, git_folders: GitFolders, *, writable: bool) -> Sandbox:
        skills = self._settings.home / "skills" / self._workspace
        readable = skills.resolve(), *git_folders, *git_folders.values()
        sandbox = Sandbox(tuple(self._hidden()), readable, tuple(Path("/dev", name) for name in _DEVICES))
        for worktree, git_folder in git_folders.items() if writable else ():
            (git_folder / "logs").mkdir(exist_ok=True)
            own = _folders_of(worktree, git_folder)
            sandbox = sandbox.writing(worktree, *own, *(git_folder / name for name in _COMMITS_GO_TO))
        return sandbox

    def home_of(self, agent_id: str | None) -> Path:
        """For its programs' caches and sessions. In the user's own home they could plant what others run."""
        home = self._settings.home / "agent-homes" / self._workspace / (agent_id or ".unnamed")
        home.mkdir(parents=True, exist_ok=True)
        return home

    def temporal_ports(self) -> tuple[int, ...]:
        """Whoever reaches Temporal can decide a gate. The embedded server has several ports, and picks some itself."""
        named = (self._settings.temporal_address or "").rpartition(":")[2]
        ports = {int(named)}.difference(_WEB_PORTS) if named.isdecimal() else set()
        folder = str((self._settings.home / "temporal").resolve())
        for pid in psutil.pids():
            with suppress(psutil.Error):
                if (process := psutil.Process(pid)).cwd() == folder:
                    ports |= {one.laddr.port for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        return tuple(ports)

    def _hidden(self) -> Iterator[Path]:
        home, database = self._settings.home, make_url(self._settings.database_url)
        places = [home, *home.iterdir(), Path("/dev"), Path("/run/secrets"), *(Path.home() / name for name in _LOGINS)]
        if database.get_backend_name() == "sqlite":
            places += [Path(f"{database.database}{ending}") for ending in ("", "-wal", "-shm")]
        real = {Path(os.path.realpath(place)) for place in places if os.path.lexists(place)}
        return (place for place in real if home not in place.parents)


def _folders_of(worktree: Path, git_folder: Path) -> Iterator[Path]:
    """Where git keeps its head and index. The worktree's own `.git` says so too, but an agent can rewrite that."""
    wanted = str(worktree.resolve() / ".git")
    for pointer in git_folder.glob("worktrees/*/gitdir"):
        with suppress(OSError, ValueError):
            if pointer.is_file() and os.path.realpath(pointer.parent / pointer.read_text().rstrip("\n")) == wanted:
                yield pointer.parent


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, str]


@dataclass
class Confinement:
    """Prepares the programs of one script or one agent: its commands, its MCP servers, or the coding agent itself."""

    context: StepContext
    git_folders: Callable[[], Awaitable[GitFolders]]
    """Of the checkout. It is called only once a program is started."""
    read_only: bool = False
    confined: bool = True
    agent_id: str | None = None
    writable_paths: Sequence[str] = ()

    @property
    def may_launch(self) -> bool:
        return not self.confined or can_confine()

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
        """What to give the launcher. Its environment has a name to commit under."""
        if not self.may_launch:
            raise StepError(f"cannot start {command[0]}: {NO_SANDBOX}", retry=False)
        environment = git_environment(COMMITTER)
        if not shutil.which(command[0], path=variables.get("PATH")):
            remedy = "Install it on the worker, or correct the agent's `command`"
            raise StepError(f"cannot start {command[0]}: there is no such program. {remedy}", retry=False)
        if not self.confined:
            return Launch(list(command), {**environment, **variables})
        sandboxes, scratch = self.context.service(Sandboxes), self._scratch.name
        home = await asyncio.to_thread(sandboxes.home_of, self.agent_id)
        granted = (Path(os.path.realpath(os.path.expanduser(path))) for path in self.writable_paths)  # noqa: PTH111
        sandbox = (await self._sandbox(writable=not self.read_only)).writing(home, Path(scratch), *granted)
        ports = await asyncio.to_thread(sandboxes.temporal_ports)
        sandbox = replace(sandbox, readable=(*sandbox.readable, *readable), closed_ports=ports)
        # Claude Code does not follow TMPDIR.
        own = {"HOME": str(home), "TMPDIR": scratch, "CLAUDE_CODE_TMPDIR": scratch}
        return Launch(sandbox.around(command), {**environment, **own, **variables})

    async def reading_git(self, *arguments: str) -> Launch:
        """Confined too, since a command beside it may turn a folder into a link just as git comes to it."""
        return Launch((await self._sandbox(writable=False)).around(["git", *arguments]), git_environment())

    async def _sandbox(self, *, writable: bool) -> Sandbox:
        sandboxes = self.context.service(Sandboxes)
        return await asyncio.to_thread(sandboxes.for_worktrees, await self.git_folders(), writable=writable)
