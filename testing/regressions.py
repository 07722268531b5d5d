"""Telling a fall in a pass rate from noise."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from math import comb
from typing import NamedTuple, TypeVar

FALSE_ALARMS = 0.05
"""The most that an eval of two equally good sides may report any regression."""

Name = TypeVar("Name")


class Tally(NamedTuple):
    """Of one case, or of one step in one case."""

    passed: int
    tries: int
    baseline_passed: int
    baseline_tries: int


class Chance(NamedTuple):
    seen: float
    """That equally good sides would leave the candidate with so few of the passes, or fewer."""
    least: float
    """The same for the worst way in which these passes could have fallen."""


def chance_of(tallies: Iterable[Tally]) -> Chance:
    """Fisher's exact test, one-sided. Passes are dealt anew within each case, since cases differ in difficulty."""
    totals, seen = {0: 1.0}, 0
    for passed, tries, their_passed, their_tries in tallies:
        both = passed + their_passed
        fewest, ways = max(both - their_tries, 0), comb(tries + their_tries, both)
        shares = [
            comb(tries, own) * comb(their_tries, both - own) / ways for own in range(fewest, min(tries, both) + 1)
        ]
        further: dict[int, float] = defaultdict(float)
        for total, chance in totals.items():
            for more, share in enumerate(shares):
                further[total + more] += chance * share
        totals, seen = further, seen + passed - fewest
    return Chance(min(sum(chance for total, chance in totals.items() if total <= seen), 1), totals[0])


def regressed(chances: Mapping[Name, Chance]) -> list[Name]:
    """The allowance for false alarms is shared among the comparisons that could raise one (Tarone's correction)."""
    among = 1
    while sum(chance.least <= FALSE_ALARMS / among for chance in chances.values()) > among:
        among += 1
    return [name for name, chance in chances.items() if chance.seen <= FALSE_ALARMS / among]
