"""One Node process. It takes one call at a time, as lines of JSON on a socket, so that stdout is only ever a log."""

import asyncio
import codecs
import socket
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import IO, TypeAlias

from ....activities.excerpts import tail
from ....activities.processes.launcher import Channel, Process, signal_name
from ....engine.context import Stream
from ....engine.errors import OutcomeUnknown, StepError, StepwellError
from ....engine.jsondata import Json, decode, encode
from ....engine.limits import JSON_DEPTH, MB, VALUE_BYTES
from .program import Node

Write: TypeAlias = Callable[[Stream, str], None]
Services: TypeAlias = Mapping[str, Callable[..., Awaitable[Json]]]
"""What the JavaScript may ask for while it runs, by name."""

_SCRIPT = Path(__file__).with_name("host.cjs")
_BLOCK = 256 * 1024
_TAIL_CHARS = 1_000
_EXIT_SECONDS = 2


class Thrown(StepError):
    """What the JavaScript threw. `details` has `message` and `errorName`; after HTTP, `status` and `responseBody`."""

    def __init__(self, details: dict[str, Json]) -> None:
        super().__init__(details["message"], retry=not details.get("final"))
        self.details = details


class Host:
    """It holds on to no event loop between calls."""

    def __init__(self, node: Node) -> None:
        self.reusable = False
        self._socket, theirs = socket.socketpair()
        with theirs:
            argv = [node.program, "--enable-source-maps", "--no-deprecation", str(_SCRIPT), str(theirs.fileno())]
            self._process = Process(argv, env=node.environment(), cwd="/", pass_fds=[theirs.fileno()])
        self._socket.setblocking(False)
        self._received = bytearray()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive

    async def call(self, request: dict[str, Json], write: Write, services: Services) -> Json:
        """Unless `reusable` is true afterwards, the process may still be at work and must be killed."""
        self.reusable = began = False
        with _Output(self._process.outputs, write) as output:
            try:
                await self._send(request)
                while "reusable" not in (message := await self._receive()):
                    if "ask" in message:
                        await self._send(await _answer(message, services))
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


async def _answer(question: dict[str, Json], services: Services) -> Json:
    try:
        return {"answers": question["id"], "value": await services[question["ask"]](*question["with"])}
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
