"""Runs the scheduler's coroutines in a fixed order, with no event loop, no threads and no clock.

A fiber runs until it asks for some work or joins a child. Stopping is cooperative: a halt marks a fiber and its
descendants, cancels what they are waiting for, and leaves them to wind up.
"""

from collections import deque
from collections.abc import Coroutine, Generator
from dataclasses import dataclass, field
from enum import IntEnum
from types import coroutine
from typing import Any, Literal

from .commands import Cancel, Command, Pause, Request, Work

_ITERATIONS_BETWEEN_PAUSES = 2_000

WaitState = Literal["working", "parked", "watching"]
"""What a request says of the run: it is busy; a step is suspended; or nothing, as a deadline does."""


class Halt(IntEnum):
    NONE = 0
    DRAIN = 1
    """Nothing new starts and waits end; running bodies finish."""
    CANCEL = 2
    """Running bodies are cancelled too, unless they are not idempotent."""
    FORCE = 3
    NEVER = 4
    """Above every halt: for work that none interrupts."""


@dataclass(slots=True, eq=False)
class Fiber:
    code: Coroutine[None, Any, Any]
    parent: "Fiber | None"
    tag: int
    halt: Halt
    children: dict["Fiber", None] = field(default_factory=dict)
    """Those still running. A dict, since a set's order would differ on replay."""
    finished: deque["Fiber"] = field(default_factory=deque)
    result: Any = None
    request: int = 0
    yields_to: Halt = Halt.NEVER
    wait_state: WaitState = "working"
    joining: bool = False

    @property
    def unjoined(self) -> int:
        return len(self.children) + len(self.finished)


@coroutine
def _block() -> Generator[None, Any, Any]:
    return (yield)


class Fibers:
    def __init__(self, main: Coroutine[None, Any, None]) -> None:
        self.commands: list[Command] = []
        self.current = Fiber(main, None, 0, Halt.NONE)
        self.wait_states: dict[WaitState, int] = {"working": 0, "parked": 0, "watching": 0}
        self.halting = 0
        """How many fibers are winding up."""
        self._ready: deque[tuple[Fiber, Any]] = deque([(self.current, None)])
        self._asking: dict[int, Fiber] = {}
        self._last_request = 0
        self._pause = 0

    @property
    def paused(self) -> bool:
        return bool(self._ready)

    def spawn(self, code: Coroutine[None, Any, Any], tag: int = 0) -> Fiber:
        child = Fiber(code, self.current, tag, self.current.halt)
        self.halting += bool(child.halt)
        self.current.children[child] = None
        self._ready.append((child, None))
        return child

    async def join(self) -> Fiber:
        """The next child of this fiber to finish."""
        me = self.current
        if not me.finished:
            me.joining = True
            await _block()
        return me.finished.popleft()

    async def ask(self, work: Work, yields_to: Halt = Halt.NEVER, wait_state: WaitState = "working") -> Any:
        """The driver's answer. A halt from `yields_to` up interrupts the work."""
        me = self.current
        me.request, me.yields_to, me.wait_state = self._request(work), yields_to, wait_state
        self._asking[me.request] = me
        self.wait_states[wait_state] += 1
        if me.halt:
            self._cancel(me)
        return await _block()

    def answer(self, request: int, answer: Any) -> None:
        if request == self._pause:
            self._pause = 0
            return
        fiber = self._asking.pop(request)
        fiber.request = 0
        self.wait_states[fiber.wait_state] -= 1
        self._ready.append((fiber, answer))

    def halt(self, top: Fiber, level: Halt) -> None:
        pending = [top] if top.parent and top in top.parent.children else []
        while pending:
            fiber = pending.pop()
            if fiber.halt < level:
                self.halting += not fiber.halt
                fiber.halt = level
                if fiber.request:
                    self._cancel(fiber)
                pending.extend(fiber.children)

    def halt_children(self, parent: Fiber, level: Halt) -> None:
        for child in parent.children:
            self.halt(child, level)

    def run(self) -> None:
        """Runs fibers until all are waiting, or until it is time to offer a pause."""
        for _ in range(_ITERATIONS_BETWEEN_PAUSES):
            if not self._ready:
                return
            self.current, answer = self._ready.popleft()
            try:
                self.current.code.send(answer)
            except StopIteration as stop:
                self._retire(self.current, stop.value)
        if self._ready and not self._pause:
            self._pause = self._request(Pause())

    def close(self) -> None:
        """Drops the fibers that have yet to start, which Python would otherwise warn of."""
        for fiber, _ in self._ready:
            fiber.code.close()

    def _request(self, work: Work) -> int:
        self._last_request += 1
        self.commands.append(Request(self._last_request, work))
        return self._last_request

    def _cancel(self, fiber: Fiber) -> None:
        if fiber.yields_to is not Halt.NEVER:
            self.commands.append(Cancel(fiber.request, fiber.halt >= fiber.yields_to, fiber.halt is Halt.FORCE))

    def _retire(self, fiber: Fiber, result: Any) -> None:
        assert not fiber.unjoined, "a fiber joins all its children before it ends"
        fiber.result = result
        self.halting -= bool(fiber.halt)
        if parent := fiber.parent:
            del parent.children[fiber]
            parent.finished.append(fiber)
            if parent.joining:
                parent.joining = False
                self._ready.append((parent, None))
