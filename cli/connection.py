"""Which server a command talks to: STEPWELL_URL, a login's, the home's stack, a temporary one, or the store."""

import ipaddress
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Literal
from urllib.parse import urlsplit

from ..engine.errors import Refused
from ..settings import Settings
from .client import Api, Endpoint, Server
from .saved_login import SavedLogin, server_address
from .stack.home_locks import HomeLocks, StackRecord
from .stack.launch import await_end, ensure_stack

Need = Literal["store", "stack", "up"]
"""What a command cannot do without: the data, something that executes runs, or one that outlives the command."""

RESTART_SECONDS = 10
"""How long an `up` that has gone away is given to come back, before a temporary stack carries the run on."""


@contextmanager
def connect(
    need: Need = "store", *, url: str | None = None, token: str | None = None, workspace: str | None = None
) -> Iterator[Api]:
    """What is not given comes from the environment."""
    settings = Settings.from_environment()
    with ExitStack() as cleanup:
        url = url or os.environ.get("STEPWELL_URL", "").strip()
        token = token or os.environ.get("STEPWELL_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Refused("STEPWELL_TOKEN holds characters that no token has.")
        workspace = workspace or os.environ.get("STEPWELL_WORKSPACE")
        server: Server
        if login := _login_for(settings, url, token):
            server = _Remote(Endpoint(login.url, login.secret, is_loopback(login.url), is_login=True))
            workspace = workspace or login.workspace
        elif url:
            server = _Remote(_endpoint(url, token, settings))
        else:
            server = cleanup.enter_context(closing(_Home(settings, need, token)))
        yield cleanup.enter_context(closing(Api(server, workspace or "default")))


def remote(url: str, token: str, workspace: str = "default") -> "closing[Api]":
    """That server with that token, whatever the environment says."""
    return closing(Api(_Remote(Endpoint(url, token, is_loopback(url))), workspace))


def is_remote(settings: Settings) -> bool:
    url = os.environ.get("STEPWELL_URL", "").strip()
    return bool(url or _login_for(settings, url, os.environ.get("STEPWELL_TOKEN", "").strip()))


def stack_is_running(settings: Settings) -> bool:
    return is_remote(settings) or bool(StackRecord.read(settings))


def _login_for(settings: Settings, url: str, token: str) -> SavedLogin | None:
    """A login goes to its own server alone, and a token that is given never goes there unasked."""
    login = None if token else SavedLogin.read(settings)
    return login if login and (not url or server_address(url, "STEPWELL_URL") == login.url) else None


def _endpoint(url: str, token: str, settings: Settings) -> Endpoint:
    local = is_loopback(server_address(url, "STEPWELL_URL"))
    # Another port on loopback may be a tunnel or a container, which must not be shown this home's token.
    if not token and local and (own := StackRecord.read(settings)) and urlsplit(own.url).port == urlsplit(url).port:
        token = settings.read_token()
    if not token:
        raise Refused(
            f"STEPWELL_URL is {url}: set STEPWELL_TOKEN to a token of that server, or run `stepwell login {url}`."
        )
    return Endpoint(url.rstrip("/"), token, local)


class _Remote:
    lasting = True
    idle = False

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    def locate(self) -> Endpoint:
        return self._endpoint


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Home:
    def __init__(self, settings: Settings, need: Need, token: str) -> None:
        self._token = token
        self._settings = settings
        self._need = need
        self._locks = HomeLocks(settings)
        self._use = self._locks.use()
        self._stack: StackRecord | None = None
        self._spawned: list[int] = []
        self._store_url: str | None = None
        self._cleanup = ExitStack()
        self._locating = threading.Lock()
        self._closed = threading.Event()

    @property
    def lasting(self) -> bool:
        return self._stack is not None and not self._stack.temporary

    @property
    def idle(self) -> bool:
        return self._stack is None

    def locate(self) -> Endpoint:
        with self._locating:
            self._stack = self._find_stack()
            url = self._stack.url if self._stack else self._serve_store()
            return Endpoint(url, self._token or self._settings.read_token())

    def _find_stack(self) -> StackRecord | None:
        if self._need == "store":
            return StackRecord.read(self._settings)
        deadline = time.monotonic() + (RESTART_SECONDS if self.lasting else 0)
        while time.monotonic() < deadline and not StackRecord.read(self._settings):
            time.sleep(0.05)
        if self._closed.is_set():
            raise Refused("The command has ended.")
        if self._need == "up" and not self._locks.has_up():
            raise Refused("--detach needs a stack that outlives this command. Start one with `stepwell up`.")
        return ensure_stack(self._settings, self._locks, self._spawned.append)

    def _serve_store(self) -> str:
        if self._store_url is None:
            from .stack.serving import serve_store

            self._store_url = self._cleanup.enter_context(serve_store(self._settings))
        return self._store_url

    def close(self) -> None:
        self._closed.set()
        self._cleanup.close()
        self._use.close()
        if self._stack and self._stack.temporary:
            await_end(self._stack.pid, self._locks)
        elif self._spawned and not self._stack:
            # Interrupted while the stack was still starting.
            await_end(self._spawned[-1], self._locks)
