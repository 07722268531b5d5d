"""Stored times that something waits for. A clock that was ahead leaves them too far off, once it is corrected."""

import time
from typing import Any

from sqlalchemy import ColumnElement

_CLOCKS_DIFFER_SECONDS = 60


def is_too_far_ahead(moment: float, longest_wait: float) -> bool:
    """Whether only a wrong clock can have given it."""
    return moment > time.time() + longest_wait + _CLOCKS_DIFFER_SECONDS


def is_due(moment: float, longest_wait: float) -> bool:
    return moment <= time.time() or is_too_far_ahead(moment, longest_wait)


def due(column: ColumnElement[Any], longest_wait: float | ColumnElement[Any]) -> ColumnElement[bool]:
    """`is_due`, in SQL."""
    now = time.time()
    return (column <= now) | (column > now + _CLOCKS_DIFFER_SECONDS + longest_wait)
