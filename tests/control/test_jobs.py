"""Background jobs, and the cleanup that Temporal starts."""

import asyncio
import json
from itertools import count

from stepwell.control import jobs
from support.steps import put
from support.waiting import wait_for


def test_a_job_is_tried_until_it_works_and_each_kind_of_failure_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(jobs, "REST_SECONDS", 0)
    calls, done = count(1), asyncio.Event()

    async def work():
        if (call := next(calls)) <= 50:
            raise ConnectionError("down") if call < 50 else KeyError("a bug")
        done.set()

    async def scenario():
        loop = asyncio.create_task(jobs.repeat(jobs.Job("sweeper", work, jobs.NEVER, at_once=True)))
        await done.wait()
        await asyncio.wait([loop], timeout=0.05)
        loop.cancel()

    asyncio.run(scenario())
    assert next(calls) == 52
    assert [record.exc_info[0] for record in caplog.records] == [ConnectionError, KeyError]
    assert "The job 'sweeper' failed" in caplog.text and "Traceback" in caplog.text


def test_temporals_hourly_schedule_deletes_old_runs(new_stack):
    stack = new_stack(STEPWELL_KEEP_RUNS="1").up()
    old, new = stack.run(put("a", 1)), stack.run(put("a", 2))
    wait_for(lambda: "stepwell-cleanup" in stack.temporal("schedule", "list"))
    named = "--schedule-id", "stepwell-cleanup"
    described = json.loads(stack.temporal("schedule", "describe", *named, "--output", "json"))
    assert described["schedule"]["spec"]["interval"][0]["interval"] == "3600s"
    stack.temporal("schedule", "trigger", *named)
    wait_for(lambda: stack.api.get(f"/runs/{old['id']}").status_code == 404)
    assert stack.api.get(f"/runs/{new['id']}").status_code == 200
    wait_for(lambda: "Completed" in stack.temporal("workflow", "list", "--query", "WorkflowType = 'Cleanup'"))
