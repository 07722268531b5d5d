"""One small process beside the worker, which kills the worker's sessions if the worker dies without doing so.

It is told of each session on its stdin, and learns of the death when that pipe closes. A process that moves to
another group stays in its session; only `setsid` leaves.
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

import psutil

_KILL_SECONDS = 10


def session_members(session: int) -> list[int]:
    """Those that still run. A zombie holds nothing, and in a container it may never be reaped."""
    found = []
    for pid in psutil.pids():
        try:
            if pid and os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
        except (OSError, psutil.Error):
            continue
    return found


def signal_session(session: int, number: int) -> bool:
    """Signals every group in the session, once. Returns whether anything was running."""
    groups = set()
    for pid in session_members(session):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, number)
    return bool(groups)


class Watchdog:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._watched: dict[int, str] = {}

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
        for session in [session for session in watched if not signal_session(session, signal.SIGKILL)]:
            # A daemon that left the session still holds the lock, so its file has to go.
            with suppress(OSError):
                if (name := watched.pop(session)) and Path(name).read_text() == worker:
                    Path(name).unlink()
        time.sleep(0.005)


if __name__ == "__main__":
    _keep_watch(sys.argv[1])
