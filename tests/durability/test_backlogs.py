"""What is stored in great numbers holds up nothing else, and what is idle wakes on a change. On both databases."""

import asyncio
import random
from itertools import count
from types import SimpleNamespace

import pytest

from stepwell.control import jobs
from stepwell.control.runs.outbox import OutboxDispatcher
from stepwell.engine.errors import NotFound
from stepwell.engine.matching import matches
from stepwell.engine.results import Wait
from stepwell.engine.scheduler.commands import Turn
from stepwell.store import events as event_waits
from stepwell.store import outbox, runs, waits
from stepwell.store.database import Database


def open_waits(connection, wanted):
    for number, match in enumerate(wanted):
        waits.add(
            connection,
            "default",
            "run",
            "step",
            Turn(1, "step", 1),
            Wait("event", str(number), topic="t", details=match),
        )
        event_waits.index(connection, str(number), match)


def tried(services, payload):
    found = services.database.read_now(lambda c: list(event_waits.candidates(c, "default", "event", "t", payload)))
    return sorted(int(wait.id) for wait in found)


def test_an_event_is_tried_only_on_the_waits_that_name_its_values(services):
    services.database.write_now(open_waits, [{"state": "paid", "order.id": number} for number in range(200)])
    assert tried(services, {"state": "paid", "order": {"id": 17.0}}) == [17]
    assert tried(services, {"state": "paid", "order": {"id": "17"}}) == []


def test_no_wait_that_fits_is_passed_over(services):
    pick = random.Random(3)
    values = [None, True, False, 0, 1, 1.0, -0.0, 2.5, 1e22, 10**22, "1", "", [1, "1"], [], {"b": 1}, {"b": 1.0}]

    def some(keys):
        return {key: pick.choice(values) for key in pick.sample(keys, pick.randrange(3))}

    wanted = [some(["a", "a.b", "a.0", "c"]) for _ in range(150)]
    services.database.write_now(open_waits, wanted)
    for payload in (some(["a", "a.b", "c"]) for _ in range(60)):
        fitting = [number for number, match in enumerate(wanted) if matches(match, payload)]
        assert [number for number in tried(services, payload) if matches(wanted[number], payload)] == fitting


def test_an_approval_is_sent_while_the_starts_of_a_burst_are_still_stuck(services, add_run):
    for run in (add_run() for _ in range(50)):
        services.database.write_now(outbox.post, "default", run.id, "start", outbox.FIRED)
    services.database.write_now(outbox.post, "default", add_run().id, "resume", "the gate")

    async def send():
        signalled = asyncio.Queue()
        handle = SimpleNamespace(signal=lambda kind, args, **_: signalled.put((kind, args)))
        busy = SimpleNamespace(get_workflow_handle=lambda _: handle, start_workflow=lambda *_, **__: asyncio.Future())
        await OutboxDispatcher(services, busy, fire_triggers=True).send_pending()
        return await asyncio.wait_for(signalled.get(), 30)

    assert asyncio.run(send()) == ("resume", ["the gate"])


def test_idle_work_is_done_again_after_a_commit_elsewhere_and_while_it_awaits_a_time(services, database_url):
    elsewhere, due, numbers, calls = Database(database_url), asyncio.Event(), count(1), asyncio.Queue()

    async def work():
        calls.put_nowait(number := next(numbers))
        return number == 2

    async def watch():
        store = jobs.StoreWatch(services.database)
        await store.check()
        loop = asyncio.create_task(jobs.repeat(store.on_change(jobs.Job("any", work, sooner=due))))
        await calls.get()
        await elsewhere.write(outbox.post, "default", "run", "admit")
        woken = []
        for _ in range(3):
            await store.check()
            woken.append(due.is_set())
            if due.is_set():
                await calls.get()
        loop.cancel()
        return woken

    woken = asyncio.run(watch())
    elsewhere.close()
    # Postgres counts the commits of all its databases, and of its own upkeep.
    assert woken[:2] == [True, True] and not (woken[2] and services.database.is_sqlite)


def test_the_start_of_an_id_finds_a_run_of_this_workspace_alone(services, add_run):
    ours = add_run()
    twin = f"{ours.id[:8]}{'f' * 17}"
    theirs = add_run("other")
    services.database.write_now(runs.change, theirs.id, id=twin)
    assert services.database.read_now(runs.find, "default", ours.id[:8]).id == ours.id
    for start in (twin, twin[:-1], "----", "%%%%", ours.id[:3]):
        with pytest.raises(NotFound):
            services.database.read_now(runs.find, "default", start)
