import json
import math
import os
import signal
import sys
import time
from datetime import datetime
from pathlib import Path
from subprocess import CalledProcessError

import pytest
from sqlalchemy import update

from stepwell.store.tables.runs import runs
from stepwell.store.tables.triggers import schedules
from support.steps import gate, put, step
from support.triggers import Triggered, store_of
from support.waiting import wait_for
from support.workspaces import run_quoted

WORKER = Path(__file__).parents[3] / "worker.py"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def every_second(stack, *steps, fields=None, **settings):
    return Triggered(stack, {"type": "schedule", "every": "1s", **settings}, *steps, **(fields or {}))


def planned(pipeline):
    return [seconds(pipeline.input_of(firing)["plannedAt"]) for firing in pipeline.firings() if firing["runId"]]


def name_in_temporal(pipeline):
    return f"stepwell/default/{pipeline.id}/{pipeline.trigger()['id']}"


def in_temporal(stack, name):
    try:
        return json.loads(stack.temporal("schedule", "describe", "--schedule-id", name, "--output", "json"))
    except CalledProcessError:
        return None


def test_each_tick_runs_the_newest_version_though_earlier_runs_still_wait(stack):
    pipeline = every_second(stack, gate(), input={"dir": "/srv", "at": "{{ plannedAt }}"})
    wait_for(lambda: len(pipeline.runs()) >= 2)
    every_second(stack, put("version", 2), fields={"id": pipeline.id})
    newer = wait_for(lambda: [run for run in pipeline.runs() if run["templateVersion"] == 2])
    pipeline.switch(False)
    assert stack.ended(newer[0])["state"] == {"version": 2}
    input = stack.get(pipeline.runs()[0])["input"]
    assert (input["dir"], input["at"], input["triggerId"]) == ("/srv", input["plannedAt"], pipeline.trigger()["id"])
    assert len(set(planned(pipeline))) == len(pipeline.runs())
    for run in pipeline.runs():
        if run["templateVersion"] == 1:
            stack.cancel(run)


def test_a_schedule_that_was_off_for_five_ticks_has_no_backlog(stack):
    pipeline = every_second(stack)
    wait_for(pipeline.runs)
    assert pipeline.switch(False)["nextFirings"] == []
    off_at, before = time.time(), len(pipeline.runs())
    wait_for(lambda: in_temporal(stack, name_in_temporal(pipeline))["schedule"]["state"].get("paused"))
    wait_for(lambda: time.time() > off_at + 5)
    on_at = time.time()
    pipeline.switch(True)
    wait_for(lambda: len(pipeline.runs()) > before)
    pipeline.switch(False)
    assert min(planned(pipeline)[before:]) > on_at


@pytest.mark.parametrize(
    "cron", ["0 9 1 * MON", "30 2 8-14 3 *", "0 0 29 2 *", "5/30 23-1 ? Nov-February sat-7", "0 9 * * Fri - Mon"]
)
def test_temporal_holds_the_firings_that_the_preview_shows_until_the_trigger_goes(stack, cron):
    pipeline = Triggered(stack, {"type": "schedule", "cron": cron, "timezone": "America/New_York"})
    name = name_in_temporal(pipeline)
    held = wait_for(lambda: in_temporal(stack, name))["info"]["futureActionTimes"]
    assert list(map(seconds, held))[:8] == list(map(seconds, pipeline.trigger(preview=8)["nextFirings"]))
    stack.publish(put("a", 1), id=pipeline.id)
    wait_for(lambda: not in_temporal(stack, name))


def test_a_schedule_that_temporal_has_lost_is_made_again(stack):
    pipeline = every_second(stack)
    wait_for(pipeline.runs)
    stack.temporal("schedule", "delete", "--schedule-id", name_in_temporal(pipeline))
    lost_at = time.time()
    wait_for(lambda: max(planned(pipeline)) > lost_at + 1)
    pipeline.switch(False)


def test_downtime_fires_once_or_not_at_all_and_a_temporary_stack_uses_up_nothing(new_stack):
    stack = new_stack().up()
    os.kill(stack.addresses["temporalPid"], signal.SIGSTOP)
    latest, skipping = every_second(stack), every_second(stack, catchUp="skip")
    os.kill(stack.addresses["temporalPid"], signal.SIGKILL)
    wait_for(latest.runs)
    assert stack.stop() == 0
    down_at = time.time()
    (stack.folder / "once.json").write_text(json.dumps({"id": "once", "steps": [put("a", 1)]}))
    stack.cli("run", "once.json")
    wait_for(lambda: time.time() > down_at + 4)
    up_at = time.time()
    stack.up()

    def since(pipeline):
        return [firing for firing in pipeline.firings() if seconds(firing["at"]) > down_at]

    wait_for(lambda: len(since(latest)) >= 2 and "started" in [firing["outcome"] for firing in since(skipping)])
    assert min(seconds(firing["at"]) for firing in since(latest) + since(skipping)) > up_at
    assert not [slot for slot in planned(latest) + planned(skipping) if down_at < slot < up_at - 1]
    assert since(skipping)[0]["outcome"] == "missed" and "`catchUp` is skip" in since(skipping)[0]["reason"]
    lost, caught_up = since(latest)[:2]
    assert (lost["outcome"], caught_up["outcome"]) == ("missed", "started")
    for pipeline in (latest, skipping):
        pipeline.switch(False)
        run_quoted(stack, since(pipeline)[0]["reason"])
    downtime = set(range(math.ceil(down_at), math.floor(up_at)))
    wait_for(lambda: all(downtime <= set(planned(pipeline)) for pipeline in (latest, skipping)))
    assert all(len(set(slots)) == len(slots) for slots in map(planned, (latest, skipping)))


def test_a_slot_that_passed_while_nothing_ran_fires_when_the_stack_is_back(new_stack):
    stack = new_stack()
    trigger = {"type": "schedule", "cron": "0 3 * * *"}
    (stack.folder / "p.json").write_text(json.dumps({"id": "p", "triggers": [trigger], "steps": [put("a", 1)]}))
    stack.cli("publish", "p.json")
    last = (time.time() - 3 * 3600) // 86_400 * 86_400 + 3 * 3600
    with store_of(stack) as database:
        change = update(schedules).values(next_at=last - 9 * 86_400)
        database.write_now(lambda connection: connection.execute(change).rowcount)
    stack.up()
    (run,) = wait_for(lambda: stack.items("/runs", templateId="p"))
    assert seconds(stack.ended(run)["input"]["plannedAt"]) == last
    started, missed = stack.items("/firings", templateId="p")
    assert started["runId"] == run["id"] and missed["reason"].startswith("9 slots, from ")
    assert missed["reason"] in stack.log_file.read_text()


def test_a_change_holds_for_the_next_event_in_another_process_which_also_serves_schedules(new_stack):
    stack = new_stack().up("--no-worker")
    worker = stack.spawn(sys.executable, WORKER)
    sender = stack.publish(step("e", "event.emit", {"event": "ping"}))
    listener = Triggered(stack, {"type": "event", "event": "ping"})
    for enabled in (True, False, True):
        listener.switch(enabled)
        stack.ended(stack.start(sender))
    assert listener.outcomes() == ["started", "off", "started"]
    pipeline = every_second(stack)
    wait_for(pipeline.runs)
    queue = ("task-queue", "describe", "--task-queue", "stepwell.ticks", "--output", "json")
    wait_for(lambda: f'"{worker.pid}@' in stack.temporal(*queue))
    wait_for(lambda: len(pipeline.runs()) >= 4)
    pipeline.switch(False)
    assert len(set(planned(pipeline))) == len(pipeline.runs())


def test_a_schedule_adds_to_its_queue_only_while_that_has_room(new_stack):
    stack = new_stack().up()
    pipeline = every_second(stack, gate(), fields={"maxParallelRuns": 1}, enabled=False)
    stack.gates(stack.start(pipeline.id))
    queued = [stack.start(pipeline.id) for _ in range(99)]
    with store_of(stack) as database:
        as_if_fired = update(runs).where(runs.c.id.in_(run["id"] for run in queued)).values(event="schedule")
        database.write_now(lambda connection: connection.execute(as_if_fired).rowcount)
    pipeline.switch(True)
    wait_for(lambda: "refused" in pipeline.outcomes())
    started, refused, *_ = (firing for firing in pipeline.firings() if firing["outcome"] != "missed")
    assert started["outcome"] == "started" and "100 runs" in refused["reason"] and "backfill" in refused["reason"]
    stack.cancel(queued[0])
    wait_for(lambda: pipeline.outcomes().count("started") == 2)
