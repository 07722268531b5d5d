"""Listening sockets and free ports."""

import errno
import random
import socket

from ...engine.errors import Refused

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8787
# Below the range from which the system numbers outgoing connections, one of which could take a remembered port.
_PORTS = range(20000, 32000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        return False
    return True


def free_port(*, prefer: int | None = None, avoid: int | None = None) -> int:
    port = prefer
    while port is None or port == avoid or not is_free(port):
        port = random.SystemRandom().choice(_PORTS)
    return port


def listen(host: str, port: int | None) -> socket.socket:
    """With no port asked for: the default, or any free one if that is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, DEFAULT_PORT if port is None else port), family=family, backlog=2048)
    except OSError as error:
        if port is None:
            return listen(host, 0)
        raise Refused(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def url_of(listener: socket.socket) -> str:
    """Where this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
