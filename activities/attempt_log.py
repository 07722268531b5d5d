"""What the log keeps of the text of one attempt: its beginning and its end."""

import time
from collections import deque
from collections.abc import Callable

from ..engine.bodies import Stream
from ..engine.limits import MB, STEP_LOG_BYTES, STEP_LOG_END_BYTES
from ..store.log_text import ENTRY_BYTES
from ..store.runlog import RunLog, TextEntry

_QUIET_BYTES = 64 * 1024
"""An attempt that has written no more is not why the store is behind, and is never held up or cut for it."""
_SMALLEST_CUT = 8 * 1024
"""Or each short line would have a long text before it copied anew."""
_FLOOD_SHARE = 0.1
_READ_SECONDS = 0.00003
"""What the worker and the system spend on one read, before the log sees it."""
_AHEAD_SECONDS = 0.02


class _Floods:
    """Output that is past the log's limit and is no value is read in a small share of the worker's time."""

    def __init__(self) -> None:
        self._taken_until = 0.0

    def next_read(self, spent: float) -> float:
        """When a reader that has just spent that long may read again. Timers are too coarse for each single read."""
        self._taken_until = max(self._taken_until, time.monotonic()) + (spent + _READ_SECONDS) / _FLOOD_SHARE
        return self._taken_until - _AHEAD_SECONDS


FLOODS = _Floods()


class AttemptLog:
    """Takes text that is masked already, so that no cut can show part of a secret. Never blocks; not thread-safe."""

    def __init__(self, log: RunLog, run_id: str, entry: Callable[[Stream, str], TextEntry]) -> None:
        self._log, self._run_id, self._entry = log, run_id, entry
        self.is_full = False
        self._written = 0
        self._stream: Stream | None = None
        self._end: deque[TextEntry] = deque()
        """The newest of the text that cannot be stored now."""
        self._end_bytes = self._left_out = 0

    @property
    def should_wait(self) -> bool:
        """For a writer that can wait, as a program on a pipe does, and so loses nothing to a store that is behind."""
        return self._log.is_behind and self._written > _QUIET_BYTES and not self.is_full

    def add(self, stream: Stream, text: str) -> None:
        if not text:
            return
        if self.is_full or (self._log.is_full and self._written > _QUIET_BYTES):
            self._hold(stream, text)
            return
        if self._end:
            self.end()
        # Each change of stream is a row in the store.
        self._written += 0 if stream == self._stream else ENTRY_BYTES
        self._stream = stream
        room = max(STEP_LOG_BYTES - self._written, 0)
        if _size(text) <= room:
            self._store(self._entry(stream, text))
            return
        fits = text[: room * len(text) // _size(text)]
        if fits := fits[: fits.rfind("\n") + 1] or fits:
            self._store(self._entry(stream, fits))
        self.is_full = True
        self._note(
            f"The log of this attempt has reached its limit of {STEP_LOG_BYTES // MB} MB. "
            f"Of the rest, the last {STEP_LOG_END_BYTES // MB} MB is shown when the attempt ends."
        )
        self._hold(stream, text[len(fits) :])

    def end(self) -> None:
        """Stores what was held back."""
        if self._log.is_full and not self.is_full:
            self._keep_last(_QUIET_BYTES)
        if self._left_out:
            why = "" if self.is_full else ", since they came faster than the store took them"
            self._note(f"{self._left_out:,} characters are left out here{why}.")
        while self._end:
            self._store(self._end.popleft())
        self._end_bytes = self._left_out = 0

    def _note(self, message: str) -> None:
        self._store(self._entry("log", f"\n{message}\n"))

    def _store(self, entry: TextEntry) -> None:
        self._written += _size(entry.text)
        self._log.add(self._run_id, entry)

    def _hold(self, stream: Stream, text: str) -> None:
        self._end.append(self._entry(stream, text))
        self._end_bytes += _size(text) + ENTRY_BYTES
        self._keep_last(STEP_LOG_END_BYTES)

    def _keep_last(self, limit: int) -> None:
        while (excess := self._end_bytes - limit) > 0:
            oldest = self._end[0]
            size, length = _size(oldest.text), len(oldest.text)
            cut = min(max(excess * length // size, _SMALLEST_CUT), length) if size else 0
            cut = oldest.text.find("\n", max(cut - 1, 0), length - 1) + 1 or cut
            oldest.text = oldest.text[cut:]
            self._left_out += cut
            self._end_bytes -= size - _size(oldest.text)
            if not oldest.text:
                self._end.popleft()
                self._end_bytes -= ENTRY_BYTES


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="backslashreplace"))
