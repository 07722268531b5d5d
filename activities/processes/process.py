"""Runs a program in a session of its own, streams its output, and leaves nothing of it behind."""

import asyncio
import errno
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, TypeAlias

from ...engine.errors import StepError
from . import sessions
from .lock import StepLock
from .watchdog import WATCHDOG

Channel: TypeAlias = Literal["stdout", "stderr"]
OnOutput: TypeAlias = Callable[[Channel, bytes], None]

_BLOCK = 64 * 1024
_BLOCKS_IN_A_PIPE = 16
_SETTLE_SECONDS = 0.25
"""For what a program started last: `setsid` to leave the session, or `tee` to write its last lines."""
_TERM_SECONDS = 1.5
_KILL_SECONDS = 0.4


async def run_process(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    on_output: OnOutput,
    stdin: bytes = b"",
    lock: StepLock | None = None,
) -> int:
    """Returns the exit code, or minus the signal that killed the program.

    The session is ended however this returns: also on a cancel, and if `on_output` raises.
    """
    child = _Child(_spawn(argv, env, cwd, lock), on_output)
    try:
        WATCHDOG.watch(child.session, lock.path if lock else None)
        child.start(stdin)
        await child.over.wait()
        if not child.failure:
            await child.quiet(_SETTLE_SECONDS)
    finally:
        await child.end()
    if child.failure:
        raise child.failure
    return child.process.returncode


def _spawn(argv: Sequence[str], env: Mapping[str, str], cwd: Path, lock: StepLock | None) -> subprocess.Popen[bytes]:
    # Popen uses vfork, where the event loop's own spawning would copy a large worker's page tables.
    try:
        return subprocess.Popen(
            argv,
            bufsize=0,
            env={name.encode(): value.encode(errors="surrogateescape") for name, value in env.items()},
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(lock.descriptor,) if lock else (),
            start_new_session=True,
        )
    except ValueError as error:
        raise StepError(f"cannot start {argv[0]}: {error}", retry=False) from None
    except OSError as error:
        if error.errno == errno.E2BIG:
            cause = "its environment or arguments are larger than the system allows (128 KiB for one, on Linux)"
            raise StepError(f"cannot start {argv[0]}: {cause}", retry=False) from None
        place = f" in {cwd}" if str(error.filename) == str(cwd) else ""
        raise StepError(f"cannot start {argv[0]}{place}: {error.strerror}") from None


class _Child:
    def __init__(self, process: subprocess.Popen[bytes], on_output: OnOutput) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process = process
        self.session = process.pid
        self.over = asyncio.Event()
        self.failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        self._on_output = on_output
        self._stdin = process.stdin
        self._unsent = memoryview(b"")
        self._outputs: dict[Channel, IO[bytes]] = {"stdout": process.stdout, "stderr": process.stderr}
        for pipe in (self._stdin, *self._outputs.values()):
            os.set_blocking(pipe.fileno(), False)

    def start(self, stdin: bytes) -> None:
        threading.Thread(target=self._reap, name=f"wait-{self.session}", daemon=True).start()
        for channel, pipe in self._outputs.items():
            self._loop.add_reader(pipe.fileno(), self._read, channel)
        self._unsent = memoryview(stdin)
        self._loop.add_writer(self._stdin.fileno(), self._write)

    async def quiet(self, seconds: float) -> bool:
        """Waits that long at most for the session to be empty."""
        deadline, pause = self._loop.time() + seconds, 0.002
        while sessions.members(self.session):
            if self._loop.time() >= deadline:
                return False
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.05)
        return True

    async def end(self) -> None:
        """A cancel that comes meanwhile is raised afterwards, so that it cannot leave a process running."""
        cancel = None
        try:
            if sessions.send(self.session, signal.SIGTERM):
                ending = asyncio.create_task(self._kill_after_grace())
                while not ending.done():
                    try:
                        await asyncio.shield(ending)
                    except asyncio.CancelledError as error:
                        cancel = error
        finally:
            WATCHDOG.forget(self.session)
            self._close()
        if cancel:
            raise cancel

    async def _kill_after_grace(self) -> None:
        try:
            # A stopped process handles no signal until it goes on.
            sessions.send(self.session, signal.SIGCONT)
            await self.quiet(_TERM_SECONDS)
        finally:
            deadline = self._loop.time() + _KILL_SECONDS
            while sessions.send(self.session, signal.SIGKILL) and self._loop.time() < deadline:
                await asyncio.sleep(0.005)

    def _reap(self) -> None:
        self.process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.over.set)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent[:_BLOCK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._close_stdin()

    def _read(self, channel: Channel) -> bool:
        descriptor = self._outputs[channel].fileno()
        try:
            data = os.read(descriptor, _BLOCK)
        except BlockingIOError:
            return False
        if not data:
            self._loop.remove_reader(descriptor)
        elif not self.failure:
            try:
                self._on_output(channel, data)
            except Exception as error:
                self.failure = error
                self.over.set()
        return bool(data)

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin.fileno())
            self._stdin.close()

    def _close(self) -> None:
        """Takes what the pipes hold, and does not wait for their end: a daemon may keep them open."""
        self._close_stdin()
        for channel, pipe in self._outputs.items():
            for _ in range(_BLOCKS_IN_A_PIPE):
                if not self._read(channel):
                    break
            self._loop.remove_reader(pipe.fileno())
            pipe.close()
