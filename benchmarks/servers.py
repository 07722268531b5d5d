"""Starts an engine's server on loopback, and calls it."""

import http.client
import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from workloads import FULL, SIZES

LOOPBACK = "127.0.0.1"
_START_SECONDS = 600
_KEEP_ALIVE_SECONDS = 2
_SETTLE_SECONDS = 3 if SIZES is FULL else 0


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command: list[str], probe: Callable[[], object]) -> Iterator[None]:
    """The server is ready once `probe` raises no OSError, and has had a moment to end its own start-up work."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as server:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                with suppress(OSError):
                    probe()
                    break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.3)
            time.sleep(_SETTLE_SECONDS)
            yield
        finally:
            server.terminate()


class JsonClient(threading.local):
    """Each thread keeps its connection, as a real client does."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(LOOPBACK, port, timeout=600)
        self._used_at = 0.0

    def call(self, path: str, body: Any = None, **headers: str) -> Any:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        if time.monotonic() - self._used_at > _KEEP_ALIVE_SECONDS:
            self._connection.close()
        try:
            self._connection.request(method, path, content, {"Content-Type": "application/json", **headers})
            response = self._connection.getresponse()
            answer = response.read()
            if response.status >= 300 or "json" not in response.headers.get_content_type():
                raise OSError(f"{path} answered {response.status}: {answer[:500]!r}")
        except OSError:
            self._connection.close()
            raise
        self._used_at = time.monotonic()
        return json.loads(answer)
