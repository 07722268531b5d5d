import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

from stepwell.app import open_services
from stepwell.control.events import emitting
from stepwell.engine.limits import PENDING_FIRINGS
from stepwell.settings import Settings
from stepwell.store import triggers
from stepwell.store.tables.triggers import firings
from support.stack import ok
from support.steps import step
from support.triggers import Triggered, emit, unique
from support.waiting import wait_for

# With `n` at 100,000 it would take hours.
SLOW = "{% for a in range(N) %}{% for b in range(N) %}{% endfor %}{% endfor %}done"


def slow_by(name):
    return SLOW.replace("N", name)


def test_a_slow_template_is_refused_and_holds_up_no_other_start(stack):
    hook = Triggered(stack, {"type": "webhook", "input": {"x": slow_by("payload.n")}})
    keyed = Triggered(stack, {"type": "event", "event": (topic := unique("t"))}, concurrencyKey=slow_by("n"))
    other = Triggered(stack, {"type": "webhook", "input": {"x": "{{ payload.n + 1 }}"}})
    assert other.input_of(ok(other.post({"n": 2**70})))["x"] == 2**70 + 1
    with ThreadPoolExecutor() as pool:
        slow = [pool.submit(hook.post, {"n": 100_000}), pool.submit(emit, stack, topic, {"n": 100_000})]
        for _ in range(3):
            assert ok(other.post({"n": 1}))["outcome"] == "started"
        assert not any(one.done() for one in slow)
    for pipeline in (hook, keyed):
        (firing,) = pipeline.firings()
        assert firing["outcome"] == "refused" and "limit of 2 s" in firing["reason"]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: ok(hook.post({"n": 2}, {"Idempotency-Key": "k"})), range(4)))
    assert sorted(answer["outcome"] for answer in answers) == ["duplicate"] * 3 + ["started"]
    assert hook.input_of(answers[0])["x"] == "done" and len(hook.deliveries()) == 5


def test_pending_firings_start_once_and_in_order_after_a_crash(new_stack):
    stack = new_stack().up()
    listener = Triggered(stack, {"type": "event", "event": "go", "input": {"x": slow_by("n")}})
    sends = [step(f"e{n}", "event.emit", {"event": "go", "payload": {"n": n}}) for n in (100_000, 1, 2)]
    for before, after in pairwise(sends):
        after["after"] = [before["id"]]
    stack.run(*sends)
    assert [(one["outcome"], one["runId"]) for one in listener.firings()][-2:] == [("pending", None)] * 2
    stack.process.send_signal(signal.SIGKILL)
    stack.process.wait()
    stack.up()
    wait_for(lambda: "pending" not in listener.outcomes())
    assert listener.outcomes() == ["refused", "started", "started"]
    assert [stack.ended(run)["input"] for run in listener.runs()] == [{"n": n, "x": "done"} for n in (1, 2)]


def test_a_trigger_has_only_so_many_pending_firings(stack):
    topic = unique("t")
    full, other = (Triggered(stack, {"type": "event", "event": topic, "input": {"x": slow_by("n")}}) for _ in "ab")
    place = {"workspace_id": "default", "trigger_id": full.trigger()["id"], "template_id": full.id, "event": topic}
    row = {**place, "outcome": "pending", "created_at": 0, **triggers.as_pending(None)}
    services = open_services(Settings(stack.home, stack.database_url))

    with closing(services.database) as database, database._engine.connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if database.is_sqlite else "SELECT 1")
        connection.execute(firings.insert(), [row] * (PENDING_FIRINGS - 1))
        for expected in ("pending", "refused"):
            emitted = emitting.emit(connection, services, "default", topic, {"n": 1})
            outcomes = {trigger.template_id: verdict.outcome for trigger, verdict in emitted.firings}
            assert outcomes == {full.id: expected, other.id: "pending"}
        assert triggers.oldest_pending(connection, 1)[0][0] != place["trigger_id"]
        connection.rollback()
