"""The fork server. It has imported what every host needs, so a new host takes milliseconds and little memory.

It imports no user's module: hosts would then share that module's connections and random seeds, and lack its threads.
"""

import gc
import os
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .protocol import receive_number, send_number

STILL_RUNS = 1000
"""In place of an exit code."""


def serve_forks(control: socket.socket, run_host: Callable[[socket.socket], None], *, in_groups: bool = True) -> None:
    """A socket asks for a host, and is answered with its pid, or minus an errno. A pid asks for its exit code.

    A host is reaped only then, so until then its pid cannot go to another process. Without `in_groups`, each
    host has to begin a session, which the leader of a group could not.
    """
    control.set_inheritable(False)
    # A service manager signals every process at once, and the worker has yet to drain. SIG_IGN would be inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    gc.freeze()
    with suppress(EOFError, ConnectionError):
        while True:
            pid, connection = receive_number(control)
            if connection:
                with connection:
                    pid = _fork(control, connection, run_host)
                if in_groups and pid > 0:
                    # So that what it starts ends with it.
                    with suppress(OSError):
                        os.setpgid(pid, pid)
                send_number(control, pid)
            else:
                reaped, status = os.waitpid(pid, os.WNOHANG)
                send_number(control, os.waitstatus_to_exitcode(status) if reaped else STILL_RUNS)


def _fork(control: socket.socket, connection: socket.socket, run_host: Callable[[socket.socket], None]) -> int:
    try:
        pid = os.fork()
    except OSError as error:
        return -(error.errno or 1)
    if not pid:
        control.close()
        _be_host(connection, run_host)
    return pid


def _be_host(connection: socket.socket, run_host: Callable[[socket.socket], None]) -> NoReturn:
    try:
        # If the machine runs out of memory, Linux is to kill a host and not the worker.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        # Or `multiprocessing` could not end the processes that it forks.
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
        run_host(connection)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
