"""The stack that commands start for themselves: a detached process that lives for as long as any of them uses it."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from ...activities.locks import FileLock
from ...engine.errors import Refused, StepwellError
from ...settings import Settings
from ..output import FAILED, REFUSED, note
from .home_locks import HomeLocks, StackRecord
from .temporal import temporal_program

_QUIET_SECONDS = 3
"""A wait that lasts longer than this is explained."""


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
    from .launch import exit_now, launch
    from .ports import LOOPBACK, listen

    os.set_inheritable(claim, False)
    try:
        launch(Settings.from_environment(), listen(LOOPBACK, 0), temporary=True)
    except StepwellError as error:
        note(str(error))
        exit_now(REFUSED if isinstance(error, Refused) else FAILED)
    exit_now(0)


if __name__ == "__main__":
    _main(int(sys.argv[1]))
