"""Pauses and superseding in the store alone, on SQLite and Postgres, where transactions can be made to meet."""

import asyncio
import json
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from stepwell.control.callers import Caller
from stepwell.control.runs import ending, pausing, starting, superseding
from stepwell.control.runs.outbox import OutboxDispatcher
from stepwell.engine.compiled import CompiledPipeline, lock
from stepwell.engine.results import GATE, Result, Wait
from stepwell.engine.scheduler.commands import Turn
from stepwell.engine.scheduler.progress import Ending, RunProgress, RunStatus
from stepwell.engine.values import map_of
from stepwell.formats.registry import read_pipeline
from stepwell.store import claims, outbox, pipelines, runs, versions, waits
from stepwell.store.tables.runs import runs as runs_table
from stepwell.workflows.messages import RunEnd
from support.steps import gate

OWNER = Caller("default", "owner", "admin")


class Store:
    def __init__(self, services):
        self.services, self.write, self.read = services, services.database.write_now, services.database.read_now
        source = json.dumps({"id": "any", "steps": [gate()]}).encode()
        locked = lock(read_pipeline(source, services.registry).require(), services.registry)
        digest = self.write(versions.put, "default", locked)
        self._version = starting.Version("default", digest, 1, CompiledPipeline(locked), ())

    def start(self, key=None, mark=None, **columns):
        def add(connection):
            given, row = starting.Given(map_of({}), key), {"event": "manual", "event_depth": 0, "started_by": "test"}
            run = starting.add_run(
                connection, self.services, self._version, starting.new_run_id(), given, row | columns
            )
            outbox.post(connection, "default", run.id, "start", mark)
            superseding.supersede_older(connection, self.services.cache, run)
            return run

        return self.write(add)

    def pause(self, template=None):
        self.write(pausing.pause, self.services.vault, OWNER, template, None)

    def resume(self, template=None):
        self.write(pausing.resume, OWNER, template)

    def finish(self, run):
        end = RunEnd(starting.ref_of(run), Ending(RunStatus.COMPLETED), progress=RunProgress())
        self.write(ending.finish_run, self.services, end)

    def open_gate(self, run):
        def add(connection):
            runs.locked(connection, run.id)
            stored = waits.add(
                connection, "default", run.id, "ask", Turn(1, "ask", 1), Wait(id=f"{run.id}.1", kind=GATE)
            )
            superseding.supersede_at_gate(connection, self.services.cache, run, stored)
            return stored

        return self.write(add)

    def now(self, run):
        return self.read(runs.by_id, run.id)

    def open_runs(self):
        query = select(runs_table).filter_by(finished_at=None).order_by(runs_table.c.number)
        return self.read(lambda connection: connection.execute(query).all())

    def due(self, *marks):
        """With no marks, all that would be sent."""
        lanes = [marks] if marks else [(), outbox.marks_sent(True)]
        return [message for lane in lanes for message in self.read(outbox.pending, [], 10_000, lane)]


@pytest.fixture
def store(services, monkeypatch):
    # Its runs are of no published pipeline.
    monkeypatch.setattr(pipelines, "find", lambda *_: None)
    return Store(services)


def together(*actions):
    barrier = threading.Barrier(len(actions))
    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(lambda act: (barrier.wait(), act())[1], actions))


def test_a_pause_holds_stored_starts_and_a_temporary_stack_sends_only_its_own_after_it(store):
    fired = store.start(mark=outbox.FIRED)
    store.pause()
    by_hand, later = store.start(), store.start(mark=outbox.FIRED)
    assert store.due() == []
    assert store.read(pausing.is_held, fired.id)
    store.resume()
    assert [(one.run_id, one.kind) for one in store.due()] == [(run.id, "start") for run in (fired, by_hand, later)]
    assert [one.run_id for one in store.due(*outbox.marks_sent(False))] == [by_hand.id]
    store.pause()
    assert store.due() == []


def test_an_approval_is_sent_while_the_starts_of_a_resume_are_still_stuck(store):
    asking = store.start()
    store.write(outbox.remove, [one.id for one in store.due()])
    store.pause()
    for number in range(40):
        store.start(key=f"key {number % 20}")
    store.resume()
    store.start(key="key 0", mark=outbox.FIRED)
    store.write(outbox.post, "default", asking.id, "resume", "the gate")

    async def send():
        signalled, started = asyncio.Queue(), []
        handle = SimpleNamespace(signal=lambda kind, args, **_: signalled.put((kind, args)))
        busy = SimpleNamespace(
            get_workflow_handle=lambda _: handle, start_workflow=lambda *_, **__: started.append(1) or asyncio.Future()
        )
        await OutboxDispatcher(store.services, busy, fire_triggers=True).send_pending()
        first = await asyncio.wait_for(signalled.get(), 30)
        await asyncio.sleep(0)
        return first, len(started)

    assert asyncio.run(send()) == (("resume", ["the gate"]), 8)


def test_no_mixture_of_starts_ends_pauses_and_resumes_strands_a_run_or_passes_a_limit(store):
    chance, told = random.Random(19), set()

    def deliver():
        """As Temporal: a workflow begins if it is started with a place, or is told of one after its start."""
        for message in sorted(store.due(), key=lambda one: one.kind != "start"):
            if store.read(runs.by_id, message.run_id).admitted:
                told.add(message.run_id)
                store.write(runs.change, message.run_id, status="running", started_at=1)
            store.write(outbox.remove, [message.id])

    def some_action():
        key, template = chance.choice([None, "a", "b"]), chance.choice([None, "any"])
        begun = [run for run in store.open_runs() if run.id in told]
        actions = [lambda: store.pause(template), *[lambda: store.resume(template), lambda: store.start(key)] * 2]
        return chance.choice(actions + [lambda run=run: store.finish(run) for run in begun[:2]])

    for _ in range(30):
        together(*(some_action() for _ in range(4)))
        assert max(Counter(run.queue_key or run.id for run in store.open_runs() if run.admitted).values() or [0]) <= 1
        if chance.random() < 0.5:
            deliver()
    store.resume()
    store.resume("any")
    while left := store.open_runs():
        deliver()
        firsts = {run.queue_key or run.id: run for run in reversed(left)}.values()
        assert {run.id for run in left} & told == {run.id for run in firsts}
        for run in firsts:
            store.finish(run)


def test_a_start_that_meets_a_resume_is_sent(store):
    for _ in range(15):
        store.pause()
        *started, _ = together(store.start, store.start, store.start, store.resume)
        assert all(store.now(run).admitted for run in started)
        assert {run.id for run in started} <= {one.run_id for one in store.due()}


@pytest.mark.parametrize("rival", ["an approval", "a claim", "the gate's opening"])
def test_a_newer_run_and_its_rival_have_one_winner(store, rival):
    def meet(key):
        older = store.start(key)
        asked = None if rival == "the gate's opening" else store.open_gate(older)
        claim = store.services.cache, "default", older.id, "ask", f"{older.id}.2.1", "a worker"
        act = {
            "an approval": lambda: store.write(waits.answer, asked, Result()),
            "a claim": lambda: store.write(claims.take_unless_cancelled, *claim) is None,
            "the gate's opening": lambda: store.open_gate(older) is None,
        }[rival]
        rival_won, newer = together(act, lambda: store.start(key, supersedes="waiting"))
        assert store.now(older).superseded_by == (None if rival_won else newer.id)

    for number in range(15):
        meet(str(number))


def test_a_backfill_is_not_superseded_and_a_run_that_a_pause_took_back_is(store):
    backfill, behind = store.start("a", is_backfill=True), store.start("a", is_backfill=True)
    store.start("a", supersedes="waiting")
    store.open_gate(backfill)
    assert [store.now(run).superseded_by for run in (backfill, behind)] == [None, None]

    unsent = store.start("b", outbox.FIRED)
    store.pause()
    newer = store.start("b", supersedes="queued")
    assert store.now(unsent).superseded_by == newer.id
    assert [(one.run_id, one.kind) for one in store.due()] == [(unsent.id, "start"), (unsent.id, "cancel")]


def test_a_new_message_never_has_the_id_of_one_that_may_be_in_flight(store):
    store.start()
    [first] = store.due()
    store.write(outbox.remove, [first.id])
    store.start()
    assert store.due()[0].id > first.id
