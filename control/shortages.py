"""Whether this process has run out of disk or of file descriptors. That is Stepwell's trouble, and no step's fault."""

import errno
import logging
import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cachetools import TTLCache, cached

from ..engine.limits import MB
from ..settings import Settings
from ..store.database import Database, is_out_of_space

logger = logging.getLogger(__name__)

_STORE_IS_FULL = "the database's disk is full"
_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the account's disk quota is used up",
    errno.EMFILE: "the process is out of file descriptors",
    errno.ENFILE: "the system is out of file descriptors",
}
_FRESH_SECONDS = 0.25
_SPARE_BYTES = 8 * MB
_SPARE_SHARE = 0.02
"""Of a disk so small that this is less than `_SPARE_BYTES`."""
_SPARE_INODES = 16
_SPARE_DESCRIPTORS = 16
_SERVERS_DESCRIPTORS = 128
_DESCRIPTORS_A_STEP = 8
# macOS calls its hard limit infinite, and may refuse more than the second.
_WANTED_DESCRIPTORS = 65_536, 10_240


class Shortage(Exception):
    """For one that no number of an OSError stands for. Its text is a part of a sentence."""


def shortage(settings: Settings) -> str | None:
    """What is used up, or nearly so, as a part of a sentence. Cheap enough to ask before every step."""
    return _measure(settings.home)


def shortage_with_store(settings: Settings, database: Database) -> str | None:
    """Also what only a write shows, as when the database is on another disk."""
    return shortage(settings) or (_STORE_IS_FULL if database.was_just_full else None)


def is_shortage(error: BaseException) -> bool:
    return shortage_in(error) is not None


def shortage_in(error: BaseException | None) -> str | None:
    """What was used up, if that is the error or its cause."""
    while error:
        if isinstance(error, OSError) and error.errno in _CAUSES:
            return _CAUSES[error.errno]
        if isinstance(error, Shortage):
            return str(error)
        if is_out_of_space(error):
            return _STORE_IS_FULL
        error = error.__cause__
    return None


def cause_of_no_start(error: Exception) -> Exception:
    """Of a process. Elsewhere these numbers mean other things."""
    if isinstance(error, OSError) and error.errno in (errno.EAGAIN, errno.ENOMEM):
        return Shortage("the system cannot start another process")
    return error


def cause_of_no_connection(error: BaseException) -> Exception | None:
    """If it was a shortage. Libraries hide the cause, and a resolver with no descriptor says that it knows no name."""
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as now:
        return now if is_shortage(now) else None
    errors = [error]
    while errors:
        if isinstance(one := errors.pop(), OSError) and is_shortage(one):
            return one
        errors += one.exceptions if isinstance(one, BaseExceptionGroup) else ()
        errors += filter(None, [one.__cause__ or one.__context__])
    return None


@contextmanager
def unless_unreadable() -> Iterator[None]:
    """As `suppress(OSError)`, but a shortage is raised: it does not show that there is nothing to find."""
    try:
        yield
    except OSError as error:
        if is_shortage(error):
            raise


class ShortageLog:
    """Logs a shortage once as it begins and once as it ends."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._logged: str | None = None

    async def check(self) -> None:
        now = shortage_with_store(self._settings, self._database)
        if now and not self._logged:
            logger.warning("Steps wait, since %s.", now)
        elif self._logged and not now:
            logger.warning("Steps go on. It is no longer so that %s.", self._logged)
        self._logged = now and (self._logged or now)


def raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED_DESCRIPTORS:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return


def step_capacity(settings: Settings) -> int:
    """`max_steps`, or fewer if there are not the descriptors for that many beside the server's own."""
    return max(1, min(settings.max_steps, (_descriptor_limit() - _SERVERS_DESCRIPTORS) // _DESCRIPTORS_A_STEP))


def warn_of_low_capacity(settings: Settings) -> None:
    if (capacity := step_capacity(settings)) < settings.max_steps:
        logger.warning(
            "With a limit of %d file descriptors, a worker runs %d steps at once, not %d. Raise `ulimit -Hn`.",
            *(_descriptor_limit(), capacity, settings.max_steps),
        )


@cached(TTLCache(8, _FRESH_SECONDS), lock=threading.Lock())
def _measure(home: Path) -> str | None:
    if _is_full(home):
        return "the disk of STEPWELL_HOME is full"
    try:
        in_use = len(os.listdir("/dev/fd"))  # noqa: PTH208 (there may be thousands)
    except OSError as error:
        return shortage_in(error)
    return _CAUSES[errno.EMFILE] if in_use > _descriptor_limit() - _SPARE_DESCRIPTORS else None


def _is_full(directory: Path) -> bool:
    try:
        disk = os.statvfs(directory)
    except OSError:
        return False
    blocks, inodes = (disk.f_bavail, disk.f_favail) if os.geteuid() else (disk.f_bfree, disk.f_ffree)
    spare = min(_SPARE_BYTES, disk.f_blocks * disk.f_frsize * _SPARE_SHARE)
    # A file system with no fixed number of blocks or inodes says that it has none.
    return blocks * disk.f_frsize < spare or (disk.f_files > 0 and inodes < _SPARE_INODES)


def _descriptor_limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _WANTED_DESCRIPTORS[0] if soft == resource.RLIM_INFINITY else soft
