"""Pipelines and faults that must not hurt other runs. Tests and the benchmark both use them.

Each is a function of a stack, the small runs beside it, and `size(in_a_test, in_full)`. It does its worst, waits for
small runs to complete meanwhile, and asserts that it met its own fate.
"""

import fcntl
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from typing import NamedTuple

import psutil
from sqlalchemy import text

from support.clock import own_clock, two_hours_ahead
from support.shortages import StackWithFewDescriptors, fill, small_disk
from support.stack import Stack, ok
from support.steps import for_each, put, script, step
from support.triggers import Triggered, emit, store_of, unique
from support.waiting import wait_for


def own_processes(stack):
    """All but Temporal and users' scripts."""
    server, temporal = psutil.Process(stack.process.pid), stack.addresses["temporalPid"]
    found = [server]
    for process in server.children(recursive=True):
        with suppress(psutil.Error):
            if process.pid != temporal and "STEPWELL_STEP_ID" not in process.environ():
                found.append(process)
    return found


def megabytes(stack):
    """By PSS where the system has it, so that a shared page counts once."""
    total = 0
    for process in own_processes(stack):
        with suppress(psutil.Error):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e6


class Sleepers:
    """A run whose loop has all its items asleep at once, as far as it may. `kind` is `script` or `python`."""

    def __init__(self, stack, kind, count, seconds=600):
        self.ledger = stack.folder / unique("sleepers")
        self.ledger.touch()
        sleeps = {
            "script": script("sleep", f"echo script $$ >> {self.ledger}; exec sleep {seconds}"),
            "python": step("sleep", "neighbour.sleep", {"ledger": str(self.ledger), "seconds": seconds}),
        }
        loop = for_each(list(range(count)), sleeps[kind], concurrency=count)
        self.run = stack.begin(loop, finally_=[script("tidy", "echo tidied")])

    def begun(self):
        return self.ledger.read_text().count("\n")

    def are_gone(self):
        with self.ledger.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return not any(kind == "script" and psutil.pid_exists(int(pid)) for kind, pid in map(str.split, file))


def crashing_bodies(stack, small, size):
    bad = [step("bad", "neighbour.crash"), step("bad", "neighbour.crashPure")]
    bad += [step("bad", "neighbour.crash", idempotent=False)]
    stuck = stack.begin(step("bad", "neighbour.stick", timeout="2s"))
    for one in bad * size(1, 7):
        run = stack.begin(one)
        small.go_on(1)
        assert "SIGSEGV" in stack.ended(run, "failed")["error"]
    assert "timed out" in stack.ended(stuck, "failed")["error"]


def bodies_that_keep_memory(stack, small, size):
    before, held = megabytes(stack), size(100, 200)
    template = stack.publish(step("bad", "neighbour.hoard", {"megabytes": held}))
    for _ in range(8):
        assert "gave up" in stack.ended(stack.start(template), "failed")["error"]
        assert megabytes(stack) < before + 4 * held
    small.go_on()


def a_loop_wider_than_the_slots(stack, small, size):
    slots = int(stack.env["STEPWELL_MAX_STEPS"])
    loop = Sleepers(stack, "script", slots * 5 // 4)
    wait_for(lambda: loop.begun() >= slots * 3 // 4)
    small.go_on(size(6, 60))
    assert loop.begun() < slots
    assert stack.ended(stack.cancel(loop.run), "cancelled")["steps"]["tidy"]["status"] == "completed"
    wait_for(loop.are_gone)


def many_long_steps(stack, small, size):
    """They outlast the silence after which a step is offered again."""
    count = size(8, 70)
    loops = [Sleepers(stack, kind, count, size(10, 20)) for kind in ("script", "python")]
    wait_for(lambda: all(loop.begun() >= count for loop in loops))
    small.go_on()
    for loop in loops:
        stack.ended(loop.run)
        assert loop.begun() == count


def a_slow_trigger_input(stack, small, size):
    fresh = "{% for a in payload.new if not payload.old | select('equalto', a) | list %}{{ a }},{% endfor %}"
    hook = Triggered(stack, {"type": "webhook", "input": {"fresh": fresh}})
    for _ in range(size(1, 5)):
        hook.post({"new": list(range(10_000)), "old": list(range(10_000))})
    assert all(firing["outcome"] == "refused" and "limit of 2 s" in firing["reason"] for firing in hook.firings())
    assert len(hook.firings()) == size(1, 5)


def large_webhooks(stack, small, size):
    hook = Triggered(stack, {"type": "webhook"}, put("count", "{{ payload.commits | length }}"))
    commits = [{"id": f"{n:08}", "message": "x" * 65} for n in range(size(2, 20) * 10_000)]
    body, count = json.dumps({"commits": commits}).encode(), size(6, 20)
    with ThreadPoolExecutor(count) as senders:
        runs = {ok(answer)["runId"] for answer in senders.map(hook.post, [body] * count)}
    assert len(runs) == count
    wait_for(lambda: time.sleep(0.2) or all(run["finishedAt"] for run in hook.runs()), 150)
    assert [run["status"] for run in hook.runs()] == ["completed"] * count


def scripts_that_never_stop_printing(stack, small, size):
    template = stack.publish(script("bad", "yes >&2", timeout=f"{size(3, 25)}s"))
    runs = [stack.start(template) for _ in range(size(2, 8))]
    small.go_on()
    for run in runs:
        assert "timed out" in stack.ended(run, "failed")["error"]
        with store_of(stack) as database:
            query = text("SELECT sum(length(text)) FROM log_chunks WHERE run_id = :id").bindparams(id=run["id"])
            assert 0 < database.read_now(lambda connection, query=query: connection.scalar(query)) < 66 * 2**20


def a_full_disk(stack, small, size):
    def health():
        return stack.api.get(f"{stack.url}/healthz")

    small.may_be_refused = True
    for _ in range(15):
        small.add()
    wait_for(lambda: len(stack.items("/runs", templateId=small.template, status="running")) > 1)
    with fill(stack.home):
        assert "disk" in wait_for(lambda: (answer := health()).status_code == 503 and answer.text)
        time.sleep(size(4, 22))
    wait_for(lambda: health().is_success)
    small.go_on()


def a_wide_loop_with_few_descriptors(stack, small, size):
    loop = Sleepers(stack, "script", 250)
    wait_for(lambda: loop.begun() >= 8)
    small.go_on(size(12, 60))
    stack.ended(stack.cancel(loop.run), "cancelled")
    wait_for(loop.are_gone)


def a_clock_that_was_ahead(stack, small, size):
    pipeline = Triggered(stack, {"type": "schedule", "every": "1s"})

    def newest_slot():
        time.sleep(0.2)
        started = [firing for firing in pipeline.firings() if firing["runId"]]
        return datetime.fromisoformat(pipeline.input_of(started[-1])["plannedAt"]).timestamp() if started else 0

    wait_for(newest_slot)
    with two_hours_ahead(stack.folder):
        wait_for(lambda: newest_slot() > time.time() + 3600)
        small.go_on()
    corrected_at = time.time()
    wait_for(lambda: corrected_at < newest_slot() < corrected_at + 60)
    assert datetime.fromisoformat(pipeline.trigger()["nextFirings"][0]).timestamp() < time.time() + 60
    pipeline.switch(False)


def many_triggers(stack, small, size):
    topic, count, events = unique("topic"), size(25, 1000), size(15, 100)
    listeners = [
        stack.publish(put("done", True), triggers=[{"type": "event", "event": topic, "match": {"n": n}}])
        for n in range(count)
    ]
    for n in range(events):
        emit(stack, topic, {"n": n})
    for n, listener in enumerate(listeners[: 2 * events]):
        runs = stack.items("/runs", templateId=listener)
        assert [stack.ended(run)["input"] for run in runs] == [{"n": n}] * (n < events)
        assert len(stack.items("/firings", templateId=listener)) <= 11


@contextmanager
def plain(folder, **env):
    with closing(Stack(folder, **env)) as stack:
        yield stack.up()


def with_own_clock(folder, **env):
    return plain(folder, **own_clock(folder), **env)


@contextmanager
def on_small_disk(folder, **env):
    with small_disk(folder / "home", 256), plain(folder, **env) as stack:
        yield stack


@contextmanager
def with_few_descriptors(folder, **env):
    with closing(StackWithFewDescriptors(folder, **env)) as stack:
        yield stack.up()


class Neighbour(NamedTuple):
    act: Callable
    stack: Callable = plain
    """Makes the kind of stack that it needs."""
    is_slow_by_nature: bool = False
    """It uses up the CPU, or nothing can be stored beside it, so the small runs' time has no aim."""

    @property
    def name(self):
        return self.act.__name__


NEIGHBOURS = [
    Neighbour(crashing_bodies),
    Neighbour(bodies_that_keep_memory),
    Neighbour(a_loop_wider_than_the_slots),
    Neighbour(many_long_steps),
    Neighbour(a_slow_trigger_input),
    Neighbour(large_webhooks, is_slow_by_nature=True),
    Neighbour(scripts_that_never_stop_printing, is_slow_by_nature=True),
    Neighbour(many_triggers, is_slow_by_nature=True),
    Neighbour(a_full_disk, on_small_disk, is_slow_by_nature=True),
    Neighbour(a_clock_that_was_ahead, with_own_clock),
    Neighbour(a_wide_loop_with_few_descriptors, with_few_descriptors),
]
