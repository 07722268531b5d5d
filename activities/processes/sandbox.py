"""Prepares the programs of a step that is confined: their files, their network, their HOME and their variables."""

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

from ...control.access.trust import Trust
from ...control.folders import remove_tree
from ...control.outages import retry_call_while_down, retry_while_down
from ...control.services import Services
from ...engine.bodies import StepContext
from ...engine.errors import StepError
from ...engine.hosts import host_rules
from ..cancellation import to_the_end
from ..context import WorkerContext
from . import ports
from .bubblewrap import Sandbox
from .contents import Contents
from .listeners import LOOPBACK, Handler, Listener
from .mounts import Mount, trace
from .probe import OPT_OUT, ability
from .proxy import HostProxy
from .toolchains import toolchains

__all__ = ["COMMITTER", "Confinement", "Launch", "Mount", "Sandbox", "Sandboxes", "git_environment"]

T = TypeVar("T")

COMMITTER = {"user.name": "Stepwell", "user.email": "stepwell@localhost", "commit.gpgSign": "false"}
_GIT_CONFIG = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "gc.auto": "0", "maintenance.auto": "false"}
_FIRST_PORT = 61080
"""Above those that the kernel hands out, and none that a project's own servers are likely to want."""
_NOT_BY_PROXY = f"{LOOPBACK},localhost,::1"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_OFF = "The sandbox is off for this home, so this step is not confined. `stepwell sandbox on` turns it on."


def git_environment(config: Mapping[str, str] | None = None) -> dict[str, str]:
    """Variables with which git asks nobody for a password and runs no hook."""
    settings = {**_GIT_CONFIG, **(config or {})}
    environment = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(settings))}
    for index, (key, value) in enumerate(settings.items()):
        environment |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


class Sandboxes:
    """What holds for every sandbox of a step. Its methods block."""

    def __init__(self, services: Services, context: WorkerContext) -> None:
        self.settings, self._context = services.settings, context

    @property
    def homes(self) -> Path:
        """A trigger has no run."""
        if scope := getattr(self._context, "scope", None):
            return self.settings.homes_directory(scope.run.directory)
        return Path(tempfile.gettempdir())

    def temporal_ports(self) -> tuple[int, ...]:
        return tuple(ports.temporal_ports(self.settings))

    def is_closed(self, host: str, port: int) -> bool:
        """To all confined code, whatever its list says."""
        named = (self.settings.temporal_address or "").lower().rpartition("://")[2]
        return named == f"{host}:{port}" or port in ports.closed_ports(self.settings)

    def hides(self, path: Path, mounts: Iterable[Mount] = ()) -> bool:
        """Whether code that is confined, and given these mounts, may not read a real path."""
        view = self.contents().view
        for mount in mounts:
            view.show(trace(mount.path))
        return not view.shows(str(path))

    def contents(self) -> Contents:
        return Contents(self.settings, self._context.workspace_id)


class Launch(NamedTuple):
    """What to give the launcher."""

    command: list[str]
    environment: dict[str, str]
    sandbox: Sandbox | None = None


class Confinement:
    """Prepares the programs of one script or one agent: its commands, its MCP servers, or the coding agent itself.

    They get a network of their own, with a proxy to `allow_hosts`; or with `open_network` the host's, less Temporal.
    A `home_name` gives them a HOME that lasts for the run and its retries.
    """

    def __init__(
        self,
        context: StepContext,
        mounts: Sequence[Mount],
        *,
        confined: bool = True,
        home_name: str | None = None,
        allow_hosts: Sequence[str] | None = None,
        open_network: bool = False,
        note: Callable[[str], None] | None = None,
    ) -> None:
        self._context, self._sandboxes = context, context.service(Sandboxes)
        self._mounts, self._wanted, self._home_name = mounts, confined, home_name
        self._allow_hosts, self._open_network = allow_hosts, open_network
        self._write_note, self._noted = note or context.log, set[str]()
        self._listeners: list[Listener] = []
        self._folders: list[Mount] = []

    @property
    def is_confined(self) -> bool:
        return self._wanted and not self._is_opted_out

    def beside(self, name: str, allow_hosts: Sequence[str] | None) -> "Confinement":
        """With the same mounts, for a program with keys of its own. In one HOME, the others could plant its code."""
        return Confinement(
            self._context,
            self._mounts,
            confined=self._wanted,
            home_name=f"{name} of {self._home_name}",
            allow_hosts=self._allow_hosts if allow_hosts is None else allow_hosts,
            note=self._write_note,
        )

    async def refusal(self) -> str | None:
        """Why this worker can start none of its programs, with the remedy."""
        return await retry_while_down(partial(asyncio.to_thread, self._refusal), say=self._note)

    async def home(self) -> Path:
        """Its programs can put links in it, so follow none there."""
        await self._make_scratch()
        return await self._in_thread(self._home)

    def empty_folder(self) -> str:
        """Programs that are prepared later may write in it."""
        folder = tempfile.mkdtemp(dir=self._scratch, prefix="folder-")
        self._folders.append(Mount(Path(folder), writable=True))
        return folder

    def log_file(self) -> TextIO:
        """For a program's stderr, which the program may open again as /dev/stderr."""
        descriptor, name = tempfile.mkstemp(dir=self._scratch, prefix="log-")
        os.close(descriptor)
        return Path(name).open("a+", errors="replace")

    async def serve(self, handler: Handler) -> str:
        """The address at which programs that are prepared later reach the handler."""
        if self._has_own_network:
            _ = self._proxy_port
            port = self._listen(handler)
        else:
            listener = await retry_call_while_down(partial(Listener.on_the_host, handler), say=self._note)
            self._listeners.append(listener)
            port = listener.port
        return f"http://{LOOPBACK}:{port}"

    async def program(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        mounts: Sequence[Mount] = (),
        *,
        starts: Sequence[str] = (),
    ) -> Launch:
        """Its environment has a name to commit under. Raises StepError, with the remedy, if it cannot be confined.

        `starts` has the words of the commands that it is told to start, whose files it is shown as it is its own.
        """
        proxy_port = self._proxy_port if self._has_own_network else None
        await self._make_scratch()
        # A command comes from an agent's record, whose authors the step has taken on.
        is_owners = not getattr(self._context, "other_authors", ())
        is_owners = is_owners or (await self._context.service(Trust).rights()).unconfined
        prepare = partial(self._program, list(command), variables, mounts, proxy_port, starts, is_owners=is_owners)
        return await self._in_thread(prepare)

    async def own_tool(self, command: Sequence[str], *, needs_sandbox: bool = False) -> Launch:
        """For Stepwell's own git in a checkout: confined with no network where the system can, and else plain."""

        def prepare() -> Launch:
            if self._is_opted_out or not (bubblewrap := ability().bubblewrap):
                if needs_sandbox and (refusal := self._refusal()):
                    raise StepError(f"cannot start {command[0]}: {refusal}", retry=False)
                return Launch(list(command), git_environment())
            contents = self._sandboxes.contents()
            identities = contents.mount(self._mounts, self._note)
            sandbox = Sandbox(bubblewrap, tuple(contents.view.arguments()[0]), identities)
            return Launch(list(command), {**git_environment(), "HOME": "/tmp", "TMPDIR": "/tmp"}, sandbox)

        return await retry_while_down(partial(asyncio.to_thread, prepare), say=self._note)

    async def aclose(self) -> None:
        async def close() -> None:
            await asyncio.gather(*(listener.aclose() for listener in self._listeners))
            if "_scratch" in vars(self):
                await asyncio.to_thread(remove_tree, self._scratch)

        if self._listeners or "_scratch" in vars(self):
            await to_the_end(close())

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """A cancel waits for the thread, which could otherwise write in a folder that is being removed."""
        return await retry_while_down(lambda: to_the_end(asyncio.to_thread(work)), say=self._note)

    async def _make_scratch(self) -> None:
        await retry_call_while_down(lambda: self._scratch, say=self._note)

    @cached_property
    def _is_opted_out(self) -> bool:
        return self._sandboxes.settings.sandbox_off_file.exists()

    @property
    def _has_own_network(self) -> bool:
        return self.is_confined and not self._open_network

    @cached_property
    def _scratch(self) -> Path:
        """Lasts for the attempt. No sandbox has this folder itself, so no program can replace what is in it."""
        (homes := self._sandboxes.homes).mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=homes, prefix="attempt-"))

    @cached_property
    def _proxy_port(self) -> int:
        try:
            proxy = HostProxy(host_rules(self._allow_hosts), self._sandboxes.is_closed, self._write_note)
        except ValueError as error:
            raise StepError(f"allowHosts: {error}", retry=False) from None
        self._listeners += [Listener(port, handler) for port, handler in proxy.forwarded_ports().items()]
        return self._listen(proxy.serve)

    def _listen(self, handler: Handler) -> int:
        taken = {listener.port for listener in self._listeners}
        port = next(port for port in range(_FIRST_PORT, 2**16) if port not in taken)
        self._listeners.append(Listener(port, handler))
        return port

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._write_note(text)

    def _refusal(self) -> str | None:
        if not self.is_confined:
            return None
        obstacle = ability().obstacle or (self._open_network and ports.why_ports_stay_open())
        return f"this worker cannot confine programs: {obstacle}. {OPT_OUT}" if obstacle else None

    def _home(self) -> Path:
        home = self._scratch / "home"
        if self._home_name is not None:
            readable = re.sub(r"[^A-Za-z0-9_-]", "_", self._home_name)[:24]
            digest = hashlib.sha256(self._home_name.encode(errors="replace")).hexdigest()[:12]
            home = self._sandboxes.homes / f"{readable}.{digest}"
        home.mkdir(mode=0o700, exist_ok=True)
        return home

    def _program(
        self,
        command: list[str],
        variables: Mapping[str, str],
        mounts: Sequence[Mount],
        proxy_port: int | None,
        starts: Sequence[str],
        *,
        is_owners: bool,
    ) -> Launch:
        if refusal := self._refusal():
            raise StepError(f"cannot start {command[0]}: {refusal}", retry=False)
        home = self._home()
        # pip installs there, since it can write no toolchain.
        path = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{home}/.local/bin"
        own = {**git_environment(COMMITTER), "HOME": str(home), "PATH": path}
        is_relative = "/" in command[0] and not command[0].startswith("/")
        if not (program := command[0] if is_relative else shutil.which(command[0], path=variables.get("PATH", path))):
            remedy = "Install it on the worker, or correct the agent's `command`"
            raise StepError(f"cannot start {command[0]}: there is no such program. {remedy}", retry=False)
        if not self.is_confined:
            if self._wanted:
                self._note(_OFF)
            return Launch(command, {**own, **toolchains().variables, **_workers_proxy(), **variables})
        contents, temporary = self._sandboxes.contents(), self._scratch / "tmp"
        temporary.mkdir(exist_ok=True)
        identities = contents.mount([*self._mounts, *mounts, *self._folders, Mount(home, writable=True)], self._note)
        contents.show_command([program, *command[1:], *starts], self._note, is_owners=is_owners)
        arguments, lasting = contents.view.arguments(str(temporary))
        network = ports.open_network(ports.closed_ports(self._sandboxes.settings)) if self._open_network else None
        listeners = () if network else tuple(self._listeners)
        sandbox = Sandbox(ability().bubblewrap or "", tuple(arguments), identities, listeners, network)
        # Claude Code does not follow TMPDIR.
        own |= dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), lasting or "/tmp")
        own |= {**contents.variables, **_for_java(home, proxy_port), **_own_proxy(proxy_port)}
        return Launch(command, {**own, **variables}, sandbox)


def _own_proxy(port: int | None) -> dict[str, str]:
    if port is None:
        return {}
    names = (*_PROXIES, "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")
    return dict.fromkeys(names, f"http://{LOOPBACK}:{port}") | dict.fromkeys(("NO_PROXY", "no_proxy"), _NOT_BY_PROXY)


def _workers_proxy() -> dict[str, str]:
    if not (proxies := {name: os.environ[name] for name in _PROXIES if name in os.environ}):
        return {}
    direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), _NOT_BY_PROXY)))
    return proxies | dict.fromkeys(("NO_PROXY", "no_proxy"), direct)


def _for_java(home: Path, proxy_port: int | None) -> dict[str, str]:
    """Java follows neither HOME nor HTTPS_PROXY."""
    options = [] if " " in str(home) else [f"-Duser.home={home}"]
    for scheme in ("http", "https") if proxy_port else ():
        options += [f"-D{scheme}.proxyHost={LOOPBACK}", f"-D{scheme}.proxyPort={proxy_port}"]
    maven = [*options, "-Daether.connector.http.useSystemProperties=true"]
    return {"GRADLE_OPTS": " ".join(options), "MAVEN_OPTS": " ".join(maven)}
