import time
from datetime import datetime

from support.clock import own_clock, two_hours_ahead
from support.triggers import Triggered
from support.waiting import wait_for


def test_schedules_fire_again_after_the_clock_was_ahead(new_stack, tmp_path):
    stack = new_stack(**own_clock(tmp_path)).up()
    pipeline = Triggered(stack, {"type": "schedule", "every": "1s"})

    def newest_slot():
        started = [firing for firing in pipeline.firings() if firing["runId"]]
        return datetime.fromisoformat(pipeline.input_of(started[-1])["plannedAt"]).timestamp() if started else 0

    wait_for(newest_slot)
    with two_hours_ahead(tmp_path):
        wait_for(lambda: newest_slot() > time.time() + 3600)
    corrected_at = time.time()
    wait_for(lambda: corrected_at < newest_slot() < corrected_at + 60, 15)
    assert datetime.fromisoformat(pipeline.trigger()["nextFirings"][0]).timestamp() < time.time() + 2
