"""Starts a stack in this process. Kept light, so that Temporal is already starting while the rest is imported."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ...control.logs import set_up_logging
from ...settings import Settings
from .home_locks import StackRecord
from .temporal import EmbeddedTemporal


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
