"""A run's progress, as the command shows it."""

import os
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING

from .log_text import LOOKS, lines_of
from .output import Record, counted, note, one_line, strip_control_codes, time_taken
from .pause_text import describe_pause

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

MARKS = {
    "completed": "✓",
    "failed": "✗",
    "skipped": "-",
    "cancelled": "⊘",
    "suspended": "…",
    "running": "▸",
    "pending": "·",
}
_OPEN = ("pending", "running", "suspended")
_TAIL_CHARS = 4000
_TAIL_LINES = 15
_FAILED_ITEMS_SHOWN = 10
_SLOW_ITEM_SECONDS = 2
_STYLES = {"completed": "green", "failed": "red", "running": "cyan", "suspended": "yellow", "cancelled": "yellow"}
_OPEN_LINES = 10
_REMINDER_SECONDS = 30
_QUEUED_SECONDS = 2
"""Every run is queued for an instant, which is not worth a line."""

Line = tuple[str, str]
"""A status or a kind of log line, which gives the colour, and the text."""


@dataclass
class _Open:
    node: Record
    since: float = field(default_factory=time.monotonic)


def describe_node(node: Record, *facts: str) -> str:
    status = node["status"]
    details = [
        {"suspended": "waiting", "skipped": "skipped", "cancelled": "cancelled"}.get(status, ""),
        f"waiting for {node['waitingFor']}" if node.get("waitingFor") else "",
        "kept" if node.get("kept") else time_taken(node) if status != "skipped" else "",
        f"attempt {node['attempts']}" if (node.get("attempts") or 0) > 1 else "",
        *facts,
        one_line((node.get("error") or "").partition("\n")[0], 160),
    ]
    return "  ".join([f"{MARKS.get(status, '?')} {node['path']}", *filter(None, details)])


class Progress:
    """Where a run stands, folded from its events. It keeps only open and failed nodes, so any run's size is fine."""

    def __init__(self, verbose: bool) -> None:
        self.status = "queued"
        self.finished_steps = 0
        self.pause: Record | None = None
        self._verbose = verbose
        self._open: dict[int, _Open] = {}
        self._items: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._closed: set[int] = set()
        self._tails: dict[int, str] = {}
        self._failed_with_output: tuple[str, int] | None = None
        self._failed_items = 0
        self._lines: list[Line] = []
        self._unannounced: dict[int, None] = {}

    @property
    def waiting(self) -> bool:
        """Whether a gate may be open, here or in a child run."""
        return any(entry.node["status"] == "suspended" or entry.node.get("childRunId") for entry in self._open.values())

    def open_calls(self, most: int) -> list[str]:
        return list(islice(filter(None, (entry.node.get("childRunId") for entry in self._open.values())), most))

    def take_pause(self, pause: Record | None) -> None:
        """That which holds the run, or one that it has called."""
        if pause and pause != self.pause:
            what = "queued" if self.status == "queued" else "a call is queued"
            self._lines.append(("suspended", f"… {what}: {describe_pause(pause)}"))
        self.pause = pause

    def take(self, kind: str, data: Record) -> None:
        if kind == "node":
            self._take_node(data)
        elif kind == "log":
            self._tails[data["seq"]] = (self._tails.get(data["seq"], "") + data["text"])[-_TAIL_CHARS:]
            if self._verbose:
                self._lines += [(look, f"  {data['path']} │ {line}") for look, line in lines_of(data)]
        elif kind == "run":
            self.status = data["status"]

    def _take_node(self, node: Record) -> None:
        seq, status = node["seq"], node["status"]
        if seq in self._closed:
            return
        in_item = "[" in node["path"]
        if status in _OPEN:
            before = self._open.get(seq)
            if not in_item and node["role"] == "step" and _phase(node) != (before and _phase(before.node)):
                self._unannounced[seq] = None
            self._open.setdefault(seq, _Open(node)).node = node
            return
        self._closed.add(seq)
        self._open.pop(seq, None)
        items = self._items.pop(seq, None)
        if node["role"] == "item":
            self._items[node["parentSeq"]][status] += 1
        if status != "failed":
            self._tails.pop(seq, None)
        elif seq in self._tails:
            self._failed_with_output = (node["path"], seq)
        if in_item:
            self._failed_items += status == "failed" and node["role"] == "item"
            if status == "failed" and node["role"] == "item" and self._failed_items <= _FAILED_ITEMS_SHOWN:
                self._lines.append((status, describe_node(node)))
        elif node["role"] == "step":
            self.finished_steps += 1
            self._lines.append((status, describe_node(node, _items(items))))

    def new_lines(self) -> list[Line]:
        """What has finished since the last call."""
        lines, self._lines = self._lines, []
        return lines

    def new_starts(self) -> list[Line]:
        """The steps that have begun, or begun to wait or to try again, since the last call, and are still open."""
        nodes = [self._open[seq].node for seq in self._unannounced if seq in self._open]
        self._unannounced.clear()
        return [(node["status"], describe_node({**node, "startedAt": None})) for node in nodes]

    def open_lines(self, most: int) -> list[Line]:
        """Steps first, and then the items that are slow. Quick ones would only flicker, so their loop counts them."""
        slow = time.monotonic() - _SLOW_ITEM_SECONDS
        steps = [(seq, entry) for seq, entry in self._open.items() if "[" not in entry.node["path"]]
        items = [(seq, entry) for seq, entry in self._open.items() if "[" in entry.node["path"] and entry.since < slow]
        lines = []
        for seq, entry in islice(chain(steps, items), most):
            facts = (_items(self._items.get(seq)), _reported(entry.node.get("progress")), self._last_line(seq))
            lines.append((entry.node["status"], describe_node(entry.node, *facts)))
        if more := len(steps) + len(items) - len(lines):
            lines.append(("log", f"  and {more:,} more"))
        return lines

    def last_output(self) -> tuple[str, list[str]] | None:
        """The path and the last lines of the step that failed the run."""
        if not self._failed_with_output:
            return None
        path, seq = self._failed_with_output
        return path, strip_control_codes(self._tails[seq]).rstrip().splitlines()[-_TAIL_LINES:]

    def _last_line(self, seq: int) -> str:
        return one_line(strip_control_codes(self._tails.get(seq, "")).rstrip().rpartition("\n")[2], 100)


def _phase(node: Record) -> tuple[str, int, str | None]:
    return node["status"], max(node.get("attempts") or 1, 1), node.get("waitingFor")


def _items(items: Counter[str] | None) -> str:
    if not items:
        return ""
    return counted(items.total(), "item") + (f", {items['failed']:,} failed" if items["failed"] else "")


def _reported(progress: Record | None) -> str:
    if not progress:
        return ""
    total = f"/{progress['total']:,.10g}" if progress.get("total") else ""
    return one_line(f"{progress.get('done', 0):,.10g}{total} {progress.get('message') or ''}", 80)


class Screen:
    """Draws on stderr: a live view on a terminal, and plain lines anywhere else."""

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
        if progress.pause:
            self._mention_queue_at = time.monotonic() + _QUEUED_SECONDS
        elif progress.status == "queued" and time.monotonic() > self._mention_queue_at:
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
        text = Text(strip_control_codes(line), "" if status in _STYLES else LOOKS.get(status, "dim"))
        text.stylize(_STYLES.get(status, ""), 0, 1)
        return text

    return Text("\n", no_wrap=True, overflow="ellipsis").join(styled(*line) for line in lines)
