"""What the parts of the interpreter share: answers for the scheduler, calls that are out, and the timers."""

import asyncio
import heapq
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from temporalio import workflow

from .messages import summary


@dataclass
class Signals:
    """What has reached the workflow from outside, and is yet to be acted on."""

    admitted: bool = False
    wind_down: str | None = None
    answered: list[str] = field(default_factory=list)
    """Ids of waits. The answers themselves are in the store."""
    decisions: list[Any] = field(default_factory=list)


class DeferredCall(NamedTuple):
    call: Callable[[], asyncio.Future[Any]]
    then: Callable[[Any], object]
    wait_id: str | None
    """If it only asks for this wait's answer, which the next history can do as well."""


class PendingCalls:
    def __init__(self) -> None:
        self.timers = Timers()
        self.answers: deque[tuple[int, object]] = deque()
        self.returned: deque[tuple[asyncio.Future[Any], Callable[[asyncio.Future[Any]], object]]] = deque()
        self.deferred: deque[DeferredCall] = deque()
        self.calls_out = 0

    def answer(self, request: int, answer: object) -> None:
        self.answers.append((request, answer))

    def follow(self, call: asyncio.Future[Any], then: Callable[[asyncio.Future[Any]], object]) -> None:
        """`then` runs in the interpreter's own loop, so an error in it fails the run and is not lost in a callback."""
        self.calls_out += 1
        call.add_done_callback(lambda _: self.returned.append((call, then)))

    def expect(self, call: asyncio.Future[Any], then: Callable[[Any], object] = lambda result: None) -> None:
        """As `follow`, for a call that is retried until it succeeds."""
        self.follow(call, lambda done: then(done.result()))

    def later(
        self,
        call: Callable[[], asyncio.Future[Any]],
        then: Callable[[Any], object] = lambda _: None,
        wait_id: str | None = None,
    ) -> None:
        """As `expect`, once the workflow task has room: Temporal terminates a run whose task passes 4 MB."""
        self.deferred.append(DeferredCall(call, then, wait_id))

    def take_returned(self) -> None:
        while self.returned:
            call, then = self.returned.popleft()
            self.calls_out -= 1
            then(call)


class Timers:
    """Any number of deadlines on one durable timer, so that 100,000 sleeping items do not fill the history."""

    def __init__(self) -> None:
        self._deadlines: list[tuple[float, int]] = []
        self._live: dict[int, tuple[str, Callable[[], None]]] = {}
        self._armed: tuple[float, asyncio.Task[None]] | None = None
        self._reached = 0.0

    @property
    def now(self) -> float:
        """Never before a deadline that has fired."""
        return max(workflow.time(), self._reached)

    def set(self, key: int, at: float, label: str, on_time: Callable[[], None]) -> None:
        """A key is used once."""
        self._live[key] = label, on_time
        heapq.heappush(self._deadlines, (at, key))

    def clear(self, key: int) -> bool:
        """False if it has fired already."""
        return self._live.pop(key, None) is not None

    def arm(self) -> None:
        """Called before the workflow blocks."""
        while self._deadlines and self._deadlines[0][1] not in self._live:
            heapq.heappop(self._deadlines)
        if self._armed and not (self._deadlines and self._deadlines[0][0] == self._armed[0]):
            self._armed[1].cancel()
            self._armed = None
        if self._deadlines and not self._armed:
            at, key = self._deadlines[0]
            self._armed = at, asyncio.create_task(self._fire(at, self._live[key][0]))

    async def _fire(self, at: float, label: str) -> None:
        if at > self.now:
            await workflow.sleep(max(at - self.now, 0.001), summary=summary(label))
        self._armed, self._reached = None, max(self._reached, at)
        while self._deadlines and self._deadlines[0][0] <= self.now:
            if due := self._live.pop(heapq.heappop(self._deadlines)[1], None):
                due[1]()
        self.arm()
