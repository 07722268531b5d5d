"""Serves connections in the worker, from listening sockets that sandboxes hand over as they start."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias

Handler: TypeAlias = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

LOOPBACK = "127.0.0.1"
_MOST_CONNECTIONS = 128
"""So that one program cannot use up the worker's descriptors. Further ones wait."""
_PAUSE_SECONDS = 0.1
_log = logging.getLogger(__name__)


class Listener:
    """One port on loopback, in each sandbox of a step. A connection is served on after its sandbox has ended."""

    def __init__(self, port: int, handler: Handler) -> None:
        self.port, self._handler = port, handler
        self._loop = asyncio.get_running_loop()
        self._sockets: set[socket.socket] = set()
        self._connections: set[asyncio.Task[None]] = set()
        self._closed = False

    @classmethod
    def on_the_host(cls, handler: Handler) -> "Listener":
        """For programs that have no network of their own."""
        listening = socket.create_server((LOOPBACK, 0))
        listener = cls(listening.getsockname()[1], handler)
        listener._add(listening)
        return listener

    def add(self, listening: socket.socket) -> None:
        """From any thread. The socket is this listener's to close."""
        self._soon(self._add, listening)

    def remove(self, listening: socket.socket) -> None:
        """From any thread. The kernel keeps a sandbox's network for as long as the socket is open."""
        self._soon(self._remove, listening)

    async def aclose(self) -> None:
        self._closed = True
        for listening in list(self._sockets):
            self._remove(listening)
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _soon(self, change: Callable[[socket.socket], None], listening: socket.socket) -> None:
        try:
            self._loop.call_soon_threadsafe(change, listening)
        except RuntimeError:  # The loop has closed.
            listening.close()

    def _add(self, listening: socket.socket) -> None:
        if self._closed:
            listening.close()
            return
        listening.setblocking(False)
        self._sockets.add(listening)
        self._watch(listening)

    def _watch(self, listening: socket.socket) -> None:
        if listening in self._sockets:
            self._loop.add_reader(listening.fileno(), self._accept, listening)

    def _remove(self, listening: socket.socket) -> None:
        if listening in self._sockets:
            self._sockets.remove(listening)
            self._loop.remove_reader(listening.fileno())
            listening.close()

    def _accept(self, listening: socket.socket) -> None:
        if len(self._connections) < _MOST_CONNECTIONS:
            with suppress(OSError):
                task = self._loop.create_task(self._serve(listening.accept()[0]))
                self._connections.add(task)
                task.add_done_callback(self._connections.discard)
                return
        self._loop.remove_reader(listening.fileno())
        self._loop.call_later(_PAUSE_SECONDS, self._watch, listening)

    async def _serve(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=connection)
        try:
            await self._handler(reader, writer)
            writer.close()
            await writer.wait_closed()
        except (OSError, asyncio.IncompleteReadError):
            pass
        except Exception:
            _log.exception("A connection from a step's program could not be served.")
        finally:
            writer.transport.abort()
