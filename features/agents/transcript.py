"""An agent's work, as it shows in the step's log."""

from ...activities.excerpts import head
from ...engine.context import StepContext

_EXCERPT_CHARS = 2_000


class Transcript:
    """Writes whole lines, since a model speaks in scraps of words. A `label` tells agents in one log apart."""

    def __init__(self, context: StepContext, label: str = "") -> None:
        self._context = context
        self._prefix = f"[{label}] " if label else ""
        self._held: list[str] = []

    def say(self, text: str) -> None:
        """The model's own words, as they come."""
        lines, ended, rest = text.rpartition("\n")
        if ended:
            self._context.write("stdout", "".join([self._prefix, *self._held, lines, ended]))
            self._held.clear()
        if rest:
            self._held.append(rest)

    def end_line(self) -> None:
        if self._held:
            self.say("\n")

    def note(self, text: str) -> None:
        self.end_line()
        self._context.log(self._prefix + text)

    def excerpt(self, heading: str, text: str) -> None:
        self.note(f"{heading}: {head(text, _EXCERPT_CHARS)}")
