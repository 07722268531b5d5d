"""Tells when senders are queueing up. They give up after seconds, while a run that is stored can wait."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

HOLD_SECONDS = 0.1
"""How long it stays on after there were many senders at once."""
_MANY_SENDERS = 8


class Backpressure:
    def __init__(self) -> None:
        self._in_flight = 0
        self._until = 0.0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    @contextmanager
    def sender(self) -> Iterator[None]:
        self._in_flight += 1
        if self._in_flight >= _MANY_SENDERS:
            self._until = time.monotonic() + HOLD_SECONDS
        try:
            yield
        finally:
            self._in_flight -= 1
