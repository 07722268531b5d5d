"""What a program in a space may reach: an agent's, or git, whose settings there an agent may have written."""

import asyncio
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import psutil
from sqlalchemy import make_url

from ...engine.context import StepContext
from ...features.spaces.git import Git
from ...settings import Settings

_LOGINS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".pgpass"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".config/temporalio", ".npmrc", ".pypirc"),
)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
# Never `config`, `hooks` or `info`, which name programs that git would run outside any sandbox.
_COMMITS_GO_TO = ("objects", "refs", "reftable", "logs", "lfs", "rr-cache")
_WEB_PORTS = (80, 443)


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
    """Of one workspace. Every method blocks."""

    def __init__(self, settings: Settings, workspace: str) -> None:
        self._settings, self._workspace = settings, workspace

    def for_worktrees(self, git_folders: dict[Path, Path], *, writable: bool) -> Sandbox:
        """`git_folders` has, for each worktree, the git folder of its repository."""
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


async def sandbox_for(context: StepContext, repositories: Mapping[Path, Path], *, writable: bool) -> Sandbox:
    """`repositories` has the repository of each worktree, from Stepwell's own records."""
    git = context.service(Git)
    folders = {worktree: await git.folder_of(repository) for worktree, repository in repositories.items()}
    return await asyncio.to_thread(context.service(Sandboxes).for_worktrees, folders, writable=writable)


def _folders_of(worktree: Path, git_folder: Path) -> Iterator[Path]:
    """Where git keeps its head and index. The worktree's own `.git` says so too, but an agent can rewrite that."""
    wanted = str(worktree.resolve() / ".git")
    for pointer in git_folder.glob("worktrees/*/gitdir"):
        with suppress(OSError, ValueError):
            if pointer.is_file() and os.path.realpath(pointer.parent / pointer.read_text().rstrip("\n")) == wanted:
                yield pointer.parent
