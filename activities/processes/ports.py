"""The ports that no confined program may reach, and how they are closed to one that keeps the host's network."""

import json
import os
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
from cachetools import LRUCache, TTLCache, cached
from sqlalchemy import make_url

from ...engine.hosts import WEB_PORTS
from ...settings import Settings
from .system_calls import can_filter, system_call_filter

# Its front end and inner services, their membership, its HTTP API, and its web UI.
_TEMPORALS_USUAL = frozenset({*range(7233, 7240), *range(6933, 6940), 7243, 8233})
_TO_THE_UI = 1000
"""From the port of a development server."""
_ABI_FOR_PORTS, _ABI_FOR_ABSTRACT_SOCKETS = 4, 6
_KEPT_SECONDS = 60


def temporal_ports(settings: Settings) -> frozenset[int]:
    """Whoever reaches Temporal can make up a step's result. It blocks."""
    named = (settings.temporal_address or "").rpartition(":")[2]
    ports = {*_TEMPORALS_USUAL, *settings.closed_ports}
    # There it is behind TLS and a key, and closing those would close the web.
    port = int(named) if named.isdecimal() and int(named) not in WEB_PORTS else None
    ports |= {port, port + _TO_THE_UI} if port else set()
    folder, last_start = settings.home / "temporal", None
    with suppress(OSError, ValueError):
        log = (folder / "server.log").stat()
        last_start = log.st_ino, log.st_mtime_ns
        ports |= set(json.loads((folder / "ports.json").read_bytes()).values())
    return frozenset(ports | _ports_of_local_server(str(folder.resolve()), port, last_start))


@cached(TTLCache(8, _KEPT_SECONDS), lock=threading.Lock())
def _ports_of_local_server(folder: str, port: int | None, last_start: object) -> set[int]:
    """A development server, as the embedded one is, picks several of its ports itself at each start."""
    ports: set[int] = set()
    for pid in psutil.pids():
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).name().startswith("temporal") or process.cwd() == folder:
                own = {one.laddr.port for one in process.net_connections("tcp") if one.status == psutil.CONN_LISTEN}
                ports |= own if port in own or process.cwd() == folder else set()
    return ports


def closed_ports(settings: Settings) -> frozenset[int]:
    """Temporal's, and those of the database and the bus if Stepwell itself gets in with no password. It blocks."""
    ports, database = set(temporal_ports(settings)), make_url(settings.database_url)
    if database.get_backend_name() != "sqlite":
        given = database.password, *map(database.query.get, ("password", "passfile", "sslkey", "service"))
        variables = map(os.environ.get, ("PGPASSWORD", "PGPASSFILE", "PGSSLKEY", "PGSERVICE"))
        if not (any(given) or any(variables) or os.access(Path.home() / ".pgpass", os.R_OK)):
            named = str(database.port or database.query.get("port") or os.environ.get("PGPORT"))
            ports.add(int(named) if named.isdecimal() else 5432)
    with suppress(ValueError):
        if (bus := urlsplit(settings.bus_url or "")).hostname and not bus.password:
            ports.add(bus.port or 6379)
    return frozenset(ports)


class OpenNetwork(NamedTuple):
    starter: Executor
    """Its one thread is under Landlock, and so is what it starts. To apply the rules to each child takes 20 ms."""
    system_call_filter: bytes


def landlock_abi() -> int:
    import landlockpy

    try:
        return landlockpy.abi_version()
    except OSError:  # A container's seccomp profile may refuse the call.
        return 0


def why_ports_stay_open() -> str | None:
    if landlock_abi() >= _ABI_FOR_PORTS and can_filter():
        return None
    return (
        "this kernel cannot keep a step that has the network away from Temporal's ports. That takes Linux 6.7 or later "
        "on x86-64 or ARM64, with `landlock` in /sys/kernel/security/lsm. Upgrade the kernel, or have the owner "
        "publish the pipeline"
    )


def open_network(closed: frozenset[int]) -> OpenNetwork:
    """Blocks, for a fifth of a second if the ports are new."""
    # Where Landlock cannot keep a step from the host's abstract sockets, it gets no Unix socket but in pairs.
    unix_sockets = landlock_abi() >= _ABI_FOR_ABSTRACT_SOCKETS
    return OpenNetwork(_starter(closed), system_call_filter(open_network=True, unix_sockets=unix_sockets))


@cached(LRUCache(2), condition=threading.Condition())
def _starter(closed: frozenset[int]) -> Executor:
    """Its thread ends once no sandbox has it."""
    starter = ThreadPoolExecutor(1, "open-network")
    starter.submit(_restrict_this_thread, closed).result()
    return starter


def _restrict_this_thread(closed: frozenset[int]) -> None:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    scope = Scope.ABSTRACT_UNIX_SOCKET
    with Ruleset(handled_fs=AccessFS.NONE, handled_net=AccessNet.CONNECT_TCP, scoped=scope) as rules:
        # Landlock can only grant.
        for port in range(1, 2**16):
            if port not in closed:
                rules.allow_port(port, AccessNet.CONNECT_TCP)
        rules.restrict()
