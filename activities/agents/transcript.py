"""An agent's work, as it shows in the step's log."""

from ...engine.context import StepContext
from ..excerpts import head

_EXCERPT_CHARS = 2_000


class Transcript:
    """With a `label`, several agents share the log: each writes whole lines, and puts its label before them."""

    def __init__(self, context: StepContext, label: str = "") -> None:
        self._context = context
        self._prefix = f"[{label}] " if label else ""
        self._held: list[str] = []
        self._in_a_line = False

    def say(self, text: str) -> None:
        """The model's own words, as they come."""
        if not text:
            return
        self._in_a_line = not text.endswith("\n")
        if self._prefix:
            self._held.append(text)
        else:
            self._context.write("stdout", text)

    def end_line(self) -> None:
        if self._in_a_line:
            self.say("\n")
        if self._held:
            self._context.write("stdout", self._prefix + "".join(self._held))
            self._held.clear()

    def note(self, text: str) -> None:
        self.end_line()
        self._context.log(self._prefix + text)

    def excerpt(self, heading: str, text: str) -> None:
        self.note(f"{heading}: {head(text, _EXCERPT_CHARS)}")
