"""Collects faults, leaving out those that only follow from a part of the file that could not be read."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import takewhile
from operator import eq
from typing import Literal

from ..errors import Fault, Location, nearest
from ..limits import MOST_FAULTS

# Comparing every bad name with every good one would be quadratic.
_COMPARISONS = 50_000


class Findings:
    def __init__(self, unread: Iterable[Location] = ()) -> None:
        self.faults: list[Fault] = []
        self._unread = set(unread)
        self._damaged = {place[:length] for place in self._unread for length in range(len(place) + 1)}
        self._comparisons = 0
        self._counts = Counter[str]()

    @property
    def is_full(self) -> bool:
        """Whether looking for further errors is wasted."""
        return self._counts["error"] > MOST_FAULTS

    def is_unread(self, location: Location) -> bool:
        """Whether this place, or one that holds it, could not be read."""
        return bool(self._unread) and any(location[:length] in self._unread for length in range(len(location) + 1))

    def is_damaged(self, location: Location) -> bool:
        """Whether this place, or anything in it, could not be read."""
        return location in self._damaged or self.is_unread(location)

    def leave(self, location: Location) -> None:
        """Nothing more is to be said of this place."""
        self._unread.add(location)

    def error(
        self, location: Location, message: str, remedy: str, severity: Literal["error", "warning"] = "error"
    ) -> None:
        if self.is_unread(location):
            return
        self._counts[severity] += 1
        if self._counts[severity] <= MOST_FAULTS:
            self.faults.append(Fault(location, message, remedy, severity))
        elif self._counts[severity] == MOST_FAULTS + 1:
            message = f"There are more than {MOST_FAULTS:,} {severity}s, and the rest are not listed."
            self.faults.append(Fault(location, message, "Mend these first.", severity))

    def warn(self, location: Location, message: str, remedy: str) -> None:
        self.error(location, message, remedy, "warning")

    def nearest(self, word: str, choices: Collection[str]) -> str | None:
        self._comparisons += len(choices)
        return nearest(word[:128], choices) if self._comparisons <= _COMPARISONS else None

    def misspelt(self, word: str, choices: Collection[str]) -> str | None:
        """For a word that may be right as it is: the choice from which it differs by one slip, case and signs aside."""
        near = self.nearest(word, choices)
        return near if near and _is_one_slip(_letters(word), _letters(near)) else None

    def suggest(self, word: str, choices: Collection[str]) -> str:
        near = self.nearest(word, choices)
        return f"Did you mean '{near}'?" if near else ""


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold()))


def _is_one_slip(typed: str, meant: str) -> bool:
    """A letter is missing, added, changed or swapped with the next."""
    same = sum(1 for _ in takewhile(bool, map(eq, typed, meant)))
    one, other = typed[same:], meant[same:]
    is_swap = one[:2] == other[:2][::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other, other[1:]) or one == other[1:]
