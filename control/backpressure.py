"""Tells when senders are queueing up. They give up after seconds, while a run that is stored can wait."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

CALM_SECONDS = 0.1
_CROWD = 8


class Backpressure:
    def __init__(self) -> None:
        self._in_hand = 0
        self._until = 0.0

    @property
    def is_on(self) -> bool:
        return time.monotonic() < self._until

    @contextmanager
    def sender(self) -> Iterator[None]:
        self._in_hand += 1
        if self._in_hand >= _CROWD:
            self._until = time.monotonic() + CALM_SECONDS
        try:
            yield
        finally:
            self._in_hand -= 1
