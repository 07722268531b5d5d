"""The warm Node processes. One is used again only for the same workspace and the same packages."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import NamedTuple

from .host import Host
from .program import find_node

MOST_PROCESSES = 16
IDLE_SECONDS = 60.0


class _Idle(NamedTuple):
    host: Host
    purpose: Hashable
    until: float


class HostPool:
    """It may be used from several event loops."""

    def __init__(self, size: int = MOST_PROCESSES, idle_seconds: float = IDLE_SECONDS) -> None:
        self._idle_seconds = idle_seconds
        self._mutex = threading.Lock()
        self._free_places = size
        """An idle process takes no place: it gives way when there is no room for it."""
        self._queue: deque[Future[None]] = deque()
        self._idle: list[_Idle] = []
        self._is_sweeping = False

    @asynccontextmanager
    async def host(self, purpose: Hashable) -> AsyncIterator[Host]:
        """A process that is left in the middle of a call, as by a cancel, is killed."""
        await self._take_place()
        host = None
        try:
            host = self._take_idle(purpose) or Host(await find_node())
            yield host
        finally:
            if host and not host.reusable:
                host.kill()
            with self._mutex:
                if host and host.reusable:
                    self._keep(host, purpose)
                self._give_place()

    async def _take_place(self) -> None:
        with self._mutex:
            if self._free_places:
                self._free_places -= 1
                return
            turn: Future[None] = Future()
            self._queue.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            with self._mutex:
                if not turn.cancel():
                    self._give_place()
            raise

    def _give_place(self) -> None:
        while self._queue:
            if (turn := self._queue.popleft()).set_running_or_notify_cancel():
                turn.set_result(None)
                return
        self._free_places += 1

    def _take_idle(self, purpose: Hashable) -> Host | None:
        with self._mutex:
            found = next((idle for idle in reversed(self._idle) if idle.purpose == purpose), None)
            if not found and len(self._idle) > self._free_places:
                found = self._idle[0]
            if not found:
                return None
            self._idle.remove(found)
        if found.purpose == purpose and found.host.is_alive:
            return found.host
        found.host.kill()
        return None

    def _keep(self, host: Host, purpose: Hashable) -> None:
        self._idle.append(_Idle(host, purpose, time.monotonic() + self._idle_seconds))
        if not self._is_sweeping:
            self._is_sweeping = True
            threading.Thread(target=self._sweep, name="idle-node", daemon=True).start()

    def _sweep(self) -> None:
        while True:
            with self._mutex:
                if not self._idle:
                    self._is_sweeping = False
                    return
                left = self._idle[0].until - time.monotonic()
                expired = self._idle.pop(0) if left <= 0 else None
            if expired:
                expired.host.kill()
            else:
                time.sleep(left)


POOL = HostPool()
