"""Starts a stack: in this process, or as a detached temporary one that lives for as long as any command uses it.

Kept light, so that Temporal is already starting while the rest is imported.
"""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ...activities.locks import FileLock
from ...app import collect_rarely
from ...control.logs import set_up_logging
from ...engine.errors import Refused, StepwellError
from ...settings import Settings
from ..output import FAILED, REFUSED, note
from .home_locks import HomeLocks, StackRecord
from .temporal import EmbeddedTemporal, temporal_program

_QUIET_SECONDS = 3
"""A wait that lasts longer than this is explained."""


def launch(
    settings: Settings,
    listener: socket.socket,
    *,
    temporary: bool = False,
    with_worker: bool = True,
    on_ready: Callable[[StackRecord], None] = lambda record: None,
) -> None:
    """Returns once the stack has stopped. The caller holds the home's `stack` lock."""
    set_up_logging(settings)
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    stop_signals = [signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))]
    for number in stop_signals:
        signal.signal(number, signal.default_int_handler)
    if not StackRecord.read(settings):
        settings.stack_file.unlink(missing_ok=True)
    temporal = None if settings.temporal_address else EmbeddedTemporal(settings.home)
    try:
        if temporal:
            temporal.start()

        import uvloop

        from ...control.outages import await_database
        from .serving import open_home
        from .supervisor import Supervisor

        if not (temporary or settings.has_own_database):
            uvloop.run(await_database(settings.database_url, settings.start_seconds))
        supervisor = Supervisor(open_home(settings), temporal, temporary=temporary, with_worker=with_worker)
        # Not closed, since closing waits for threads, and a body that was given up on may still be in one.
        uvloop.new_event_loop().run_until_complete(supervisor.run(listener, stop_signals, on_ready))
    except KeyboardInterrupt:
        pass
    finally:
        if temporal:
            temporal.stop()


def exit_now(status: int) -> NoReturn:
    """Ends the process without waiting for the threads of interrupted bodies, which Python cannot stop."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


def ensure_stack(settings: Settings, locks: HomeLocks, on_spawn: Callable[[int], None]) -> StackRecord:
    """The home's stack, once it is ready. The caller is already counted among its users."""
    child: subprocess.Popen[bytes] | None = None
    explain_at = time.monotonic() + 2 * _QUIET_SECONDS
    while not (record := StackRecord.read(settings)):
        if child and child.poll():
            log = (settings.home / "stack.log").read_text(errors="replace").strip()[-4000:]
            raise Refused(log) if child.returncode == REFUSED else StepwellError(f"The stack did not start. {log}")
        if (child is None or child.returncode == 0) and (claim := locks.claim_for_temporary_stack()):
            with claim:
                child = _spawn(settings, claim)
            on_spawn(child.pid)
        if child is None and time.monotonic() > explain_at:
            note("Waiting for this home's stack, which is starting or letting its steps end ...")
            explain_at = float("inf")
        time.sleep(0.01)
    return record


def _spawn(settings: Settings, claim: FileLock) -> subprocess.Popen[bytes]:
    if not settings.temporal_address:
        temporal_program()  # Here, where the user can see an install's progress.
    with (settings.home / "stack.log").open("wb") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(claim.descriptor)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[claim.descriptor],
            start_new_session=True,
        )


def await_end(pid: int, locks: HomeLocks) -> None:
    """The last command out waits for the stack, so that none leaves a process behind."""
    import psutil

    explain_at = time.monotonic() + _QUIET_SECONDS
    with suppress(psutil.NoSuchProcess):
        stack = psutil.Process(pid)
        while stack.is_running() and stack.status() != psutil.STATUS_ZOMBIE and not locks.has_users():
            if time.monotonic() > explain_at:
                note("Waiting for running steps to end. Ctrl-C leaves the stack to stop by itself.")
                explain_at = float("inf")
            time.sleep(0.01)


def _main(claim: int) -> None:
    from .ports import LOOPBACK, listen

    collect_rarely()
    os.set_inheritable(claim, False)
    try:
        launch(Settings.from_environment(), listen(LOOPBACK, 0), temporary=True)
    except StepwellError as error:
        note(str(error))
        exit_now(REFUSED if isinstance(error, Refused) else FAILED)
    exit_now(0)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
