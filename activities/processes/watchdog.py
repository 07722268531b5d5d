"""One small process beside the worker, which kills the worker's sessions if the worker dies without doing so.

It is told of each session on its stdin, and learns of the death when that pipe closes.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from .sessions import running_groups, signal_groups

_KILL_SECONDS = 10


class Watchdog:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._watched: dict[int, str] = {}

    def start(self) -> None:
        """Unless it runs. Call it before a program starts, when a failure can still be waited out."""
        with self._mutex:
            if not self._process or self._process.poll() is not None:
                self._start()

    def watch(self, session: int, lock: Path | None) -> None:
        with self._mutex:
            self._watched[session] = str(lock or "")
            if not self._tell(session):
                self._start()

    def forget(self, session: int) -> None:
        with self._mutex:
            self._watched.pop(session, None)
            self._tell(session)

    def close(self) -> None:
        """Ends the sessions that are left and then the watchdog, so that an orderly stop leaves no process."""
        with self._mutex:
            process, self._process = self._process, None
            if process and process.stdin:
                if not self._watched:
                    process.kill()
                process.stdin.close()
                process.wait()
            self._watched.clear()

    def _tell(self, session: int) -> bool:
        if not self._process or not self._process.stdin or self._process.poll() is not None:
            return False
        try:
            self._process.stdin.write(f"{json.dumps([session, self._watched.get(session)])}\n".encode())
        except BrokenPipeError:
            return False
        return True

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid())],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for session in self._watched:
            self._tell(session)


WATCHDOG = Watchdog()


def _keep_watch(worker: str) -> None:
    # A service manager signals every process at once, and the worker may yet be killed while it drains.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    watched: dict[int, str] = {}
    for line in sys.stdin:
        session, lock = json.loads(line)
        if lock is None:
            watched.pop(session, None)
        else:
            watched[session] = lock
    deadline = time.monotonic() + _KILL_SECONDS
    while watched and time.monotonic() < deadline:
        running = running_groups(watched)
        for groups in running.values():
            signal_groups(groups, signal.SIGKILL)
        for session in watched.keys() - running:
            # A daemon that left the session still holds the lock, so its file has to go.
            with suppress(OSError):
                if (name := watched.pop(session)) and Path(name).read_text() == worker:
                    Path(name).unlink()
        time.sleep(0.005)


if __name__ == "__main__":
    _keep_watch(sys.argv[1])
