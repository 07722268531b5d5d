"""Listening sockets and free ports."""

import random
import socket

LOOPBACK = "127.0.0.1"
# Below the range from which the system numbers outgoing connections, one of which could take a remembered port.
_PORTS = range(20000, 32000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port(*, prefer: int | None = None, avoid: int | None = None) -> int:
    port = prefer
    while port is None or port == avoid or not is_free(port):
        port = random.SystemRandom().choice(_PORTS)
    return port
