"""How an event loop learns that programs have ended, at a cost that lets it follow thousands."""

import asyncio
import os
import threading
from concurrent.futures import Future
from functools import cached_property
from typing import Protocol

from .sessions import running_groups


class _Looks(threading.local):
    """All who ask in one round of this thread's event loop share one look at the machine's processes."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._asked: list[tuple[int, asyncio.Future[set[int]]]] = []

    def groups_of(self, session: int) -> asyncio.Future[set[int]]:
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop, self._asked = loop, []
            loop.call_soon(self._look)
        self._asked.append((session, answer := loop.create_future()))
        return answer

    def _look(self) -> None:
        self._loop, asked, self._asked = None, self._asked, []
        found = running_groups({session for session, _ in asked})
        for session, answer in asked:
            if not answer.done():
                answer.set_result(found.get(session, set()))


_LOOKS = _Looks()


async def groups_of(session: int) -> set[int]:
    """The process groups of the session in which something still runs."""
    return await _LOOKS.groups_of(session)


class Child(Protocol):
    """As much of `Popen` as it takes to follow a process."""

    pid: int

    @property
    def returncode(self) -> int | None: ...

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


class Exit:
    """The end of a child. Until somebody waits, a dead one keeps its id, so no other session can get it."""

    def __init__(self, child: Child) -> None:
        self._child = child

    async def code(self) -> int:
        try:
            descriptor = os.pidfd_open(self._child.pid)
        except (OSError, AttributeError):  # It is reaped already, descriptors are short, or this is not Linux.
            code = self._child.poll()
            return await asyncio.wrap_future(self._reaped) if code is None else code
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        try:
            loop.add_reader(descriptor, ended.set)
            # If it was reaped before, the id may be another's by now.
            if self._child.returncode is None:
                await ended.wait()
        finally:
            loop.remove_reader(descriptor)
            os.close(descriptor)
        return self._child.wait()

    @cached_property
    def _reaped(self) -> Future[int]:
        reaped: Future[int] = Future()
        reaped.set_running_or_notify_cancel()
        name = f"wait-{self._child.pid}"
        threading.Thread(target=lambda: reaped.set_result(self._child.wait()), name=name, daemon=True).start()
        return reaped
