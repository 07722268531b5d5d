"""Warm Node processes. Each takes one call at a time, as lines of JSON on a socket, for one workspace and packages.

One that is confined serves a single call, since its sandbox holds one run's directory.
"""

import asyncio
import codecs
import socket
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from ....activities.excerpts import tail
from ....activities.processes.confined_tools import Confined
from ....activities.processes.launcher import Channel, Process, signal_name
from ....activities.processes.npm import find_node
from ....activities.processes.sandbox import Launch, Mount
from ....engine.bodies import Stream
from ....engine.errors import OutcomeUnknown, StepError, StepwellError
from ....engine.jsondata import Json, decode, encode
from ....engine.limits import JSON_DEPTH, MB, VALUE_BYTES

Write: TypeAlias = Callable[[Stream, str], None]
Callbacks: TypeAlias = Mapping[str, Callable[..., Awaitable[Json]]]
"""What the JavaScript may ask for while it runs, by name."""

# Resolved, since in an editable install it is a link, and Node looks for its neighbours beside the target.
_SCRIPT = Path(__file__).with_name("host.cjs").resolve()
_OPTIONS = "--enable-source-maps", "--no-deprecation"
_BLOCK = 256 * 1024
_TAIL_CHARS = 1_000
_EXIT_SECONDS = 2
MOST_PROCESSES = 16
IDLE_SECONDS = 60.0


class Thrown(StepError):
    """What the JavaScript threw. `details` has `message` and `errorName`; after HTTP, `status` and `responseBody`."""

    def __init__(self, details: dict[str, Json]) -> None:
        super().__init__(details["message"], retry=not details.get("final"))
        self.details = details


class Host:
    """It holds on to no event loop between calls."""

    def __init__(self, launch: Launch) -> None:
        self.reusable = False
        self._socket, theirs = socket.socketpair()
        with theirs:
            argv, passed = [*launch.command, str(theirs.fileno())], [theirs.fileno()]
            self._process = Process(argv, env=launch.environment, cwd="/", pass_fds=passed, sandbox=launch.sandbox)
        self._socket.setblocking(False)
        self._received = bytearray()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive

    async def call(self, request: dict[str, Json], write: Write, callbacks: Callbacks) -> Json:
        """Unless `reusable` is true afterwards, the process may still be at work and must be killed."""
        self.reusable = began = False
        with _Output(self._process.outputs, write) as output:
            try:
                await self._send(request)
                while "reusable" not in (message := await self._receive()):
                    if "ask" in message:
                        await self._send(await _answer(message, callbacks))
                    began = True
            except ConnectionError:
                ending = await self._ending()
                output.drain()
                said = f"\n{tail(output.last_errors, _TAIL_CHARS)}".rstrip()
                raise (OutcomeUnknown if began else StepError)(f"the Node process {ending}{said}") from None
        self.reusable = message["reusable"]
        if error := message.get("error"):
            if error.get("stack"):
                write("stderr", f"{error['stack']}\n")
            raise OutcomeUnknown(error["message"]) if error.get("unknown") else Thrown(error)
        return message.get("value")

    def kill(self) -> None:
        """With whatever it has started."""
        self._process.kill()
        self._socket.close()
        for pipe in self._process.outputs.values():
            pipe.close()

    async def _send(self, message: Json) -> None:
        await asyncio.get_running_loop().sock_sendall(self._socket, encode(message) + b"\n")

    async def _receive(self) -> dict[str, Json]:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            if (searched := len(self._received)) > VALUE_BYTES + MB:
                raise StepError(f"the result is past the limit of {VALUE_BYTES // MB} MB for one value", retry=False)
            if not (data := await asyncio.get_running_loop().sock_recv(self._socket, _BLOCK)):
                raise ConnectionResetError
            self._received += data
        line = self._received[:end]
        del self._received[: end + 1]
        try:
            message: dict[str, Json] = decode(line)
        except RecursionError:
            raise StepError(f"the result is nested past the limit of {JSON_DEPTH} levels", retry=False) from None
        return message

    async def _ending(self) -> str:
        if (code := await self._process.wait(_EXIT_SECONDS)) is None:
            return "stopped answering"
        if code >= 0:
            return f"exited with code {code} before it gave a result"
        return f"was killed by {signal_name(code)}"


async def _answer(question: dict[str, Json], callbacks: Callbacks) -> Json:
    try:
        return {"answers": question["id"], "value": await callbacks[question["ask"]](*question["with"])}
    except StepwellError as error:
        return {"answers": question["id"], "error": str(error)}


class _Output:
    """Passes on what the process prints during one call."""

    def __init__(self, pipes: Mapping[Channel, IO[bytes]], write: Write) -> None:
        self.last_errors = ""
        self._loop = asyncio.get_running_loop()
        self._pipes, self._write = pipes, write
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("backslashreplace") for stream in pipes}

    def __enter__(self) -> "_Output":
        for stream, pipe in self._pipes.items():
            # What was printed since the last call is that step's, and this one could not mask it.
            pipe.read(_BLOCK)
            self._loop.add_reader(pipe.fileno(), self._read, stream)
        return self

    def __exit__(self, *_: object) -> None:
        self.drain()
        for pipe in self._pipes.values():
            self._loop.remove_reader(pipe.fileno())

    def drain(self) -> None:
        """One block is more than a pipe holds."""
        for stream in self._pipes:
            self._read(stream)

    def _read(self, stream: Channel) -> None:
        data = self._pipes[stream].read(_BLOCK)
        if data == b"":
            self._loop.remove_reader(self._pipes[stream].fileno())
        elif data:
            self._write(stream, text := self._decoders[stream].decode(data))
            if stream == "stderr":
                self.last_errors = (self.last_errors + text)[-4 * _TAIL_CHARS :]


async def _plain_launch() -> Launch:
    node = await find_node()
    return Launch([node.program, *_OPTIONS, str(_SCRIPT)], node.environment())


@asynccontextmanager
async def _confined_host(confined: Confined, packages: Path, directory: Path | None) -> AsyncIterator[Host]:
    mounts = [Mount(_SCRIPT.parent, writable=False), Mount(packages, writable=False)]
    mounts += [Mount(directory, writable=True), *confined.listed] if directory else []
    plain = await _plain_launch()
    async with confined.launch(plain.command, plain.environment, mounts) as launch:
        host = Host(launch)
        try:
            yield host
        finally:
            host.kill()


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
    async def host(
        self, purpose: Hashable, confined: Confined | None, packages: Path, directory: Path | None = None
    ) -> AsyncIterator[Host]:
        """A process that is left in the middle of a call, as by a cancel, is killed."""
        await self._take_place()
        host = None
        try:
            if confined:
                async with _confined_host(confined, packages, directory) as own:
                    yield own
            else:
                host = self._take_idle(purpose) or Host(await _plain_launch())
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
            waiter: Future[None] = Future()
            self._queue.append(waiter)
        try:
            await asyncio.wrap_future(waiter)
        except asyncio.CancelledError:
            with self._mutex:
                if not waiter.cancel():
                    self._give_place()
            raise

    def _give_place(self) -> None:
        while self._queue:
            if (waiter := self._queue.popleft()).set_running_or_notify_cancel():
                waiter.set_result(None)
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
