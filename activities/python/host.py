"""A host: a process that runs users' functions, each channel's in a thread of its own."""

import asyncio
import faulthandler
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from itertools import count, dropwhile
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from ...engine import errors
from ...engine.errors import OutcomeUnknown, StepError, StepwellError
from ..threads import Interruption, StepInterrupted, not_for_the_worker
from .protocol import Channel, receive_number

Perform = Callable[["Call"], Any]
"""Runs what a call asks for, and gives plain data."""

_OWN_THREAD = "stepwell-host"
_OWN_MODULES = ("stepwell.", "concurrent.", "asyncio.", "threading", "importlib", "_frozen_importlib", "__main__")
_starting_loop = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


def run_host(control: socket.socket, perform: Perform) -> None:
    """A number with a socket opens a channel, and the number alone interrupts that channel's call for good."""
    # The worker reads this socket only after a crash, and puts the stack in the step's log.
    faulthandler.enable(control.fileno(), all_threads=False)
    interruptions: dict[int, Interruption] = {}
    calls: dict[int, Call] = {}

    def serve(number: int, channel: Channel) -> None:
        try:
            with suppress(EOFError, OSError, StepInterrupted):
                while not interruptions[number].has_come:
                    calls[number] = Call(channel, channel.receive()[0], interruptions[number])
                    calls[number].answer(perform)
                    del calls[number]
        finally:
            calls.pop(number, None)
            del interruptions[number]
            channel.close()

    with suppress(EOFError, ConnectionError):
        while True:
            number, connection = receive_number(control)
            if connection:
                interruptions[number] = Interruption()
                threading.Thread(target=serve, args=(number, Channel(connection)), name=_OWN_THREAD).start()
            elif interruption := interruptions.get(number):
                if call := calls.get(number):
                    call.say_where()
                interruption.interrupt()


class Call:
    def __init__(self, channel: Channel, request: dict[str, Any], interruption: Interruption) -> None:
        self.request = request
        self._channel, self._interruption = channel, interruption
        self._sending, self._asking, self._numbers = threading.Lock(), threading.Lock(), count()
        self._raised: dict[int, StepError] = {}
        """What the worker has raised, by the number of the question."""
        self._has_ended = False
        self._thread = threading.get_ident()

    def answer(self, perform: Perform) -> None:
        ending: tuple[str, Any]
        try:
            ending = "result", self._interruption.run(lambda: perform(self))
        except BaseException as error:
            ending = "failure", self._failure(error)
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):
                stream.flush()
        with self._asking, self._sending:
            self._has_ended = True
            self._channel.send(*ending, _has_leftovers())
        # The frames of an error hold the function's variables, and this call.
        self._raised.clear()

    def say_where(self) -> None:
        """For a step that is being stopped, whose log would otherwise not tell what it was waiting for."""
        frames = list(dropwhile(lambda one: _is_own(one[0]), reversed(_stack_of(self._thread))))
        if frames:
            with suppress(OSError):
                self.tell(
                    "write", "log", f"It was stopped at:\n{''.join(traceback.StackSummary.extract(frames).format())}"
                )

    def wait_for(self, work: Coroutine[Any, Any, Any]) -> Any:
        """On the process's one event loop, to which a module's clients may be bound."""
        tasks: list[asyncio.Task[Any] | None] = []

        async def run() -> Any:
            tasks.append(asyncio.current_task())
            try:
                return await work
            except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as error:
                raise not_for_the_worker(error) from error

        async def cancel() -> None:
            # Queued behind `run`, so the task is there by now.
            for task in filter(None, tasks):
                task.cancel()

        outcome = asyncio.run_coroutine_threadsafe(run(), _loop())
        with self._interruption.instead(lambda: asyncio.run_coroutine_threadsafe(cancel(), _loop())):
            return outcome.result()

    def tell(self, *message: Any) -> bool:
        """False once the step has ended."""
        with self._sending:
            if not self._has_ended:
                self._channel.send(*message)
            return not self._has_ended

    def ask(self, member: str, *arguments: Any, **named: Any) -> Any:
        with self._asking:
            if not self.tell("ask", number := next(self._numbers), member, arguments, named):
                raise StepError(f"StepContext.{member} was used after its step had ended", retry=False)
            # An interruption may have left an earlier answer unread.
            while (reply := self._channel.receive())[0] != number:
                pass
        _, value, failure = reply
        if failure:
            kind = getattr(errors, failure.pop("kind"))
            self._raised[number] = kind(failure.pop("message"), **failure)
            raise self._raised[number]
        return value

    def _failure(self, error: BaseException) -> dict[str, Any]:
        origin = next((number for number, raised in self._raised.items() if raised is error), None)
        shown = None if isinstance(error, StepwellError | StepInterrupted) else users_traceback(error)
        return {"error": described(error), "traceback": shown, "origin": origin}


def described(error: BaseException) -> dict[str, Any]:
    """What it takes to raise its like in the other process."""
    if not isinstance(error, StepError):
        return {"kind": "StepError", "message": f"{type(error).__name__}: {error}".removesuffix(": ")}
    kind = next(one for one in (OutcomeUnknown, errors.TemplateError, StepError) if isinstance(error, one))
    facts = {"retry": error.retry, "retry_after": error.retry_after, "fatal": error.fatal}
    return {"kind": kind.__name__, "message": str(error), **facts}


def users_traceback(error: BaseException) -> str:
    """From the user's own frame down."""
    frames = error.__traceback__
    while frames and _is_own(frames.tb_frame):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__)).rstrip()


def _is_own(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_OWN_MODULES)


def _stack_of(thread: int | None) -> list[tuple[FrameType, int]]:
    """The innermost frame first."""
    frame = sys._current_frames().get(thread or 0)
    return list(traceback.walk_stack(frame)) if frame else []


def _loop() -> asyncio.AbstractEventLoop:
    with _starting_loop:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name=_OWN_THREAD).start()
    return _loops[0]


def _has_leftovers() -> bool:
    """Whether users' code may go on running here with no call."""
    others = (one for one in threading.enumerate() if one is not threading.main_thread() and one.name != _OWN_THREAD)
    return not all(map(_is_idle_in_a_pool, others)) or any(map(asyncio.all_tasks, _loops))


def _is_idle_in_a_pool(thread: threading.Thread) -> bool:
    """As the threads of `asyncio.to_thread` are between their jobs."""
    frames = [frame for frame, _ in _stack_of(thread.ident)]
    in_a_pool = any(frame.f_globals.get("__name__") == "concurrent.futures.thread" for frame in frames)
    return in_a_pool and all(map(_is_own, frames))


class RemoteContext:
    """`StepContext`. What it does not know already it asks of the worker, and it has no way to the store."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self.__dict__.update(call.request["context"])

    @property
    def idempotency_key(self) -> str:
        return str(self.__dict__.get("key") or self._call.ask("idempotency_key"))

    @property
    def run_dir(self) -> Path:
        return Path(self._call.ask("run_dir"))

    @property
    def environment(self) -> Mapping[str, str]:
        return dict(self._call.ask("environment"))

    def read(self, name: str, default: Any = None) -> Any:
        return next(iter(self._call.ask("read", name)), default)

    def render(self, template: Any) -> Any:
        return self.render_with(template, {})

    def render_with(self, template: Any, names: Mapping[str, Any]) -> Any:
        return self._call.ask("render_with", template, dict(names))

    def secret(self, name: str) -> str:
        return str(self._call.ask("secret", name))

    def log(self, message: object) -> None:
        self.write("log", f"{message}\n")

    def write(self, stream: str, text: str) -> None:
        self._call.tell("write", str(stream), str(text))

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self._call.tell("progress", float(done), total and float(total), str(message))

    def check_budget(self) -> None:
        self._call.ask("check_budget")

    def report_cost(self, usd: float | None, *, input_tokens: int = 0, output_tokens: int = 0, model: str = "") -> None:
        self._call.ask("report_cost", usd, input_tokens=input_tokens, output_tokens=output_tokens, model=model)

    def service(self, kind: type) -> NoReturn:
        raise StepError("StepContext.service is only for the bodies that come with Stepwell", retry=False)
