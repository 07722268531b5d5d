"""Whether this process has run out of disk or of file descriptors. That is Stepwell's trouble, and no step's fault."""

import errno
import os
import resource
import threading
from contextlib import suppress
from pathlib import Path

from cachetools import TTLCache, cached

from ..engine.limits import MB
from ..settings import Settings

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


def shortage(settings: Settings) -> str | None:
    """What is used up, or nearly so, as a part of a sentence. Cheap enough to ask before every step."""
    return _measure(settings.home)


def is_shortage(error: BaseException) -> bool:
    return shortage_in(error) is not None


def shortage_in(error: BaseException | None) -> str | None:
    """What was used up, if that is the error or its cause."""
    while error:
        if isinstance(error, OSError) and error.errno in _CAUSES:
            return _CAUSES[error.errno]
        error = error.__cause__
    return None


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
