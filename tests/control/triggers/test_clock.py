import time
from datetime import datetime

from support.triggers import Triggered
from support.waiting import wait_for

# Only the stack's own Python sees this clock.
SHIFTED_CLOCK = """
import pathlib, time
real, shift = time.time, pathlib.Path(__file__).with_name("ahead")
time.time = lambda: real() + 7200 * shift.exists()
"""


def test_schedules_fire_again_after_the_clock_was_ahead(new_stack, tmp_path):
    (clock := tmp_path / "clock").mkdir()
    (clock / "sitecustomize.py").write_text(SHIFTED_CLOCK)
    stack = new_stack(PYTHONPATH=str(clock)).up()
    pipeline = Triggered(stack, {"type": "schedule", "every": "1s"})

    def newest_slot():
        started = [firing for firing in pipeline.firings() if firing["runId"]]
        return datetime.fromisoformat(pipeline.input_of(started[-1])["plannedAt"]).timestamp() if started else 0

    wait_for(newest_slot)
    (clock / "ahead").touch()
    wait_for(lambda: newest_slot() > time.time() + 3600)
    (clock / "ahead").unlink()
    corrected_at = time.time()
    wait_for(lambda: corrected_at < newest_slot() < corrected_at + 60, 15)
    assert datetime.fromisoformat(pipeline.trigger()["nextFirings"][0]).timestamp() < time.time() + 2
