"""Work whose length a user decides, such as a template or a schema, is done where a watcher can stop it."""

import threading
from collections.abc import Callable
from typing import TypeVar

from .limits import TEMPLATE_SECONDS

T = TypeVar("T")

IN_PROGRESS: dict[int, object] = {}
"""The threads that do such work, each with a mark of that one call. It is for a watcher, which has a clock."""
IN_PROGRESS_LOCK = threading.Lock()
TOO_SLOW = f"it took more than the limit of {TEMPLATE_SECONDS} s of processor time"


class OutOfTime(BaseException):
    """The watcher raises it in a thread that is `IN_PROGRESS`. No `except Exception` in a library hides it."""


def watched(work: Callable[[], T]) -> T:
    """Raises OutOfTime if the watcher stops the work."""
    thread = threading.get_ident()
    try:
        try:
            with IN_PROGRESS_LOCK:
                IN_PROGRESS[thread] = object()
            return work()
        finally:
            _end(thread)
    except BaseException:
        # It may have come in the middle of the first.
        _end(thread)
        raise


def _end(thread: int) -> None:
    with IN_PROGRESS_LOCK:
        IN_PROGRESS.pop(thread, None)
