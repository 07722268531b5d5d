"""The processes of a session. One that moves to another group stays in it; only `setsid` leaves."""

import os
from contextlib import suppress

import psutil


def members(session: int) -> list[int]:
    """Those that still run. A zombie holds nothing, and in a container it may never be reaped."""
    found = []
    for pid in psutil.pids():
        try:
            if pid and os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
        except (OSError, psutil.Error):
            continue
    return found


def send(session: int, signal: int) -> bool:
    """Signals every group in the session, once. Returns whether anything was running."""
    groups = set()
    for pid in members(session):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal)
    return bool(groups)
