"""Draws progress on stderr: a live view on a terminal, and plain lines anywhere else."""

import os
import sys
import time
from typing import TYPE_CHECKING

from .output import counted, note, strip_control_codes
from .progress import Line, Progress

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_STYLES = {"completed": "green", "failed": "red", "running": "cyan", "suspended": "yellow", "cancelled": "yellow"}
_OPEN_LINES = 10
_REMINDER_SECONDS = 30
_QUEUED_SECONDS = 2
"""Every run is queued for an instant, which is not worth a line."""


class Screen:
    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM", "dumb") not in ("dumb", "unknown")
        self._live: Live | None = None
        self._last_printed = time.monotonic()
        self._mention_queue_at = time.monotonic() + _QUEUED_SECONDS

    def show(self, progress: Progress, *, final: bool) -> None:
        if self._is_terminal:
            self._show_live(progress, final)
            return
        lines = progress.new_lines() + progress.new_starts()
        if not lines and time.monotonic() > self._last_printed + _REMINDER_SECONDS:
            lines = [line for line in progress.open_lines(3) if line[0] == "running"]
        if progress.status == "queued" and time.monotonic() > self._mention_queue_at:
            lines.append(("suspended", "… queued: waiting for its turn, or for a worker"))
            self._mention_queue_at = float("inf")
        if lines:
            note("\n".join(text for _, text in lines))
            self._last_printed = time.monotonic()

    def _show_live(self, progress: Progress, final: bool) -> None:
        from rich.console import Console
        from rich.live import Live

        if self._live is None:
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        room = max(1, min(_OPEN_LINES, self._live.console.height - 4))
        footer = ("log", f"  {progress.status}, {counted(progress.finished_steps, 'step')} done")
        self._live.update(_styled([] if final else [*progress.open_lines(room), footer]))
        if lines := progress.new_lines():
            self._live.console.print(_styled(lines), soft_wrap=True)
        else:
            self._live.refresh()

    def close(self) -> None:
        """Clears the live view. The next `show` brings it back."""
        if self._live:
            self._live.stop()
            self._live = None


def _styled(lines: list[Line]) -> "Text":
    from rich.text import Text

    def styled(status: str, line: str) -> Text:
        text = Text(strip_control_codes(line), "" if status in _STYLES else "dim")
        text.stylize(_STYLES.get(status, ""), 0, 1)
        return text

    return Text("\n", no_wrap=True, overflow="ellipsis").join(styled(*line) for line in lines)
