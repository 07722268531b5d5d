"""What a step gives the launcher for a user's program: its variables, its lock, and a place for its output."""

import asyncio
import codecs
import fcntl
import hashlib
import os
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ...engine.bodies import StepContext
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from ...engine.limits import MB, VALUE_BYTES
from ..attempt_log import FLOODS
from ..context import WorkerContext
from ..excerpts import tail
from .held_output import HeldOutput
from .launcher import Channel, StepLock

_POLL_SECONDS = 0.02
_ABOVE_SCRIPTS_OWN = 100
_CHANNELS: tuple[Channel, ...] = ("stdout", "stderr")
_TAIL_CHARS = 1_500
_UNNEEDED_BYTES = MB


def step_variables(ctx: StepContext, extra: Mapping[str, Json]) -> dict[str, str]:
    given = {name: as_text(value) for name, value in extra.items()}
    for name, value in given.items():
        if not name or "=" in name or "\0" in name:
            raise StepError(f"{name!r} cannot name an environment variable", retry=False)
        if "\0" in value:
            raise StepError(f"env.{name} holds a NUL character, which an environment cannot take", retry=False)
    return {
        **ctx.environment,
        "STEPWELL_RUN_ID": ctx.run_id,
        "STEPWELL_RUN_DIR": str(ctx.run_dir.absolute()),
        "STEPWELL_STEP_ID": ctx.step.id,
        "STEPWELL_ATTEMPT": str(ctx.attempt),
        "STEPWELL_IDEMPOTENCY_KEY": ctx.idempotency_key,
        **given,
    }


@asynccontextmanager
async def step_lock(ctx: StepContext) -> AsyncIterator[StepLock]:
    """Keeps two copies of one step from overlapping, also across a worker's death."""
    path = ctx.run_dir.absolute().parent / ".locks" / hashlib.sha256(ctx.idempotency_key.encode()).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = _acquire(path)
    if descriptor is None:
        ctx.log("Waiting for an earlier copy of this step to end.")
    while descriptor is None:
        await asyncio.sleep(_POLL_SECONDS)
        descriptor = _acquire(path)
    try:
        yield StepLock(path, descriptor)
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _acquire(path: Path) -> int | None:
    with path.open("ab", buffering=0) as file, suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file since it was opened.
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            # The watchdog removes the file only while it names the worker that died.
            if file.tell():
                file.truncate(0)
            file.write(str(os.getpid()).encode())
            return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _ABOVE_SCRIPTS_OWN)
    return None


class Capture:
    """An `on_output` for `run_process`, which logs the output as it comes and holds it only as far as it is needed.

    A channel that is `needed` fails the step once it passes the value limit.
    """

    def __init__(self, ctx: StepContext, needed: Collection[Channel]) -> None:
        self._ctx = ctx
        self._needed = needed
        self._decoders = {channel: codecs.getincrementaldecoder("utf-8")("backslashreplace") for channel in _CHANNELS}
        self._tails = dict.fromkeys(_CHANNELS, "")
        folder = ctx.run_dir.parent
        self._held = {channel: HeldOutput(folder) for channel in _CHANNELS}
        self._kept_log = ctx.kept_log if isinstance(ctx, WorkerContext) else None
        self._next_read = dict.fromkeys(_CHANNELS, 0.0)

    def pause(self, channel: Channel) -> float:
        held = self._held.get(channel)
        if (held and held.is_behind) or (self._kept_log and self._kept_log.should_wait):
            return _POLL_SECONDS
        early = self._next_read[channel] - time.monotonic()
        return early + _POLL_SECONDS / 2 if early > 0 else 0

    def __call__(self, channel: Channel, data: bytes) -> None:
        began = time.thread_time()
        self._log(channel, self._decoders[channel].decode(data))
        if self._kept_log and self._kept_log.is_full and channel not in self._needed:
            self._next_read[channel] = FLOODS.next_read(time.thread_time() - began)
        if (held := self._held.get(channel)) is None:
            return
        held.add(data)
        if channel not in self._needed:
            if held.size > _UNNEEDED_BYTES:
                del self._held[channel]
        elif held.size > VALUE_BYTES:
            limit = f"the limit of {VALUE_BYTES // MB} MB for one value"
            raise StepError(f"{channel} is larger than {limit}. Write it to a file instead", retry=False)

    def finish(self) -> None:
        for channel, decoder in self._decoders.items():
            self._log(channel, decoder.decode(b"", final=True))

    def close(self) -> None:
        for held in self._held.values():
            held.close()

    def held_size(self, channel: Channel) -> int:
        return held.size if (held := self._held.get(channel)) else 0

    def held(self, channel: Channel) -> bytes | bytearray | None:
        """None if it was long and not needed. May block if it is long."""
        return held.whole() if (held := self._held.get(channel)) else None

    def last_output(self) -> str:
        """To end an error's message with."""
        tails = {channel: tail(text, _TAIL_CHARS) for channel, text in self._tails.items()}
        return "".join(f"\n{channel}: {tails[channel]}" for channel in reversed(_CHANNELS) if tails[channel])

    def _log(self, channel: Channel, text: str) -> None:
        if text:
            self._ctx.write(channel, text)
            self._tails[channel] = (self._tails[channel] + text)[-4 * _TAIL_CHARS :]
