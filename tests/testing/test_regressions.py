"""Telling a fall from noise."""

import random

import pytest

from stepwell.testing.regressions import Tally, chance_of, regressed


def alarms(tallies):
    """Compares what a report does, for a pipeline with one agent step."""
    chances = {index: chance_of([tally]) for index, tally in enumerate(tallies)} | {"step": chance_of(tallies)}
    return regressed(chances | ({"all": chances["step"]} if len(tallies) > 1 else {}))


@pytest.mark.parametrize(
    ("tries", "baseline", "own", "is_regression"),
    [(5, 5, 0, True), (5, 5, 2, False), (20, 20, 14, True), (4, 4, 0, True), (3, 3, 0, False), (5, 0, 5, False)],
)
def test_one_case(tries, baseline, own, is_regression):
    assert bool(alarms([Tally(own, tries, baseline, tries)])) == is_regression


def test_chances_are_those_of_dealing_the_passes_anew():
    assert chance_of([Tally(0, 5, 5, 5)]).seen == pytest.approx(1 / 252)
    assert chance_of([Tally(1, 5, 4, 5)]).seen == pytest.approx(26 / 252)
    assert chance_of([Tally(0, 1, 1, 1)] * 6).seen == pytest.approx(1 / 64)


def test_one_broken_case_is_found_among_many_that_pass():
    assert 200 in alarms([Tally(5, 5, 5, 5)] * 200 + [Tally(0, 5, 5, 5)])


def test_equally_good_prompts_seldom_raise_an_alarm():
    dice = random.Random(1)

    def tally():
        rate = dice.choice([0.3, 0.5, 0.8, 0.95, 1])
        own, theirs = (sum(dice.random() < rate for _ in range(8)) for _ in range(2))
        return Tally(own, 8, theirs, 8)

    assert sum(bool(alarms([tally() for _ in range(dice.randint(1, 10))])) for _ in range(1000)) <= 50
