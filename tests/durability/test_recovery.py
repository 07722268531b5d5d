"""Prints how long open runs take to go on after each kind of kill: `pytest -n0 -m large -s` with this file."""

import time
from collections import Counter

import pytest

from support.cluster import TEMPORAL
from support.steps import step
from support.waiting import wait_for

pytestmark = pytest.mark.large


@pytest.mark.parametrize("outage", [0, 30])
@pytest.mark.parametrize("parts", [["api0"], ["worker0"], [TEMPORAL], [TEMPORAL, "api0", "worker0"]], ids="+".join)
def test_every_open_run_goes_on(cluster, tmp_path, parts, outage):
    ledger = tmp_path / "ledger"
    ledger.touch()
    settings = {"ledger": str(ledger), "name": "{{ round }}", "seconds": 0.3}
    template = cluster.publish(step("again", "test.enter", settings, repeat={"max": 10_000, "until": False}))
    runs = [cluster.start(template) for _ in range(10)]

    def begun():
        return Counter(line.partition(" ")[0] for line in ledger.read_text().splitlines())

    def wait_for_more(count):
        before = begun()
        wait_for(lambda: all(begun()[run["id"]] >= before[run["id"]] + count for run in runs), 90)

    wait_for_more(3)
    cluster.kill(*parts)
    time.sleep(outage)
    started_again = time.monotonic()
    cluster.revive(*parts)
    # The first may be a step that was already on its way.
    wait_for_more(2)
    print(
        f"\n{'+'.join(parts)}, down for {outage} s: {time.monotonic() - started_again:.1f} s from being started again"
    )
    for run in runs:
        cluster.cancel(run)
    for run in runs:
        cluster.ended(run, "cancelled")
