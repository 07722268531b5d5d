"""NEIGHBOURS_SEED picks other moments for the small runs. benchmarks/width.py has the full sizes, and the times."""

import os

import pytest

from support.neighbours import NEIGHBOURS, plain
from support.small_runs import SmallRuns

SEED = int(os.environ.get("NEIGHBOURS_SEED", "1"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with plain(tmp_path_factory.mktemp("neighbours"), STEPWELL_MAX_STEPS="40") as stack:
        yield stack


@pytest.fixture
def stack(request, tmp_path, neighbour):
    if neighbour.stack is plain:
        yield request.getfixturevalue("shared")
    else:
        with neighbour.stack(tmp_path) as own:
            yield own


@pytest.mark.parametrize("neighbour", NEIGHBOURS, ids=lambda neighbour: neighbour.name)
def test_no_small_run_fails_or_is_lost_beside(stack, neighbour):
    with SmallRuns(stack, SEED) as small:
        neighbour.act(stack, small, lambda in_a_test, _: in_a_test)
        small.go_on(1)
    assert stack.process.poll() is None
