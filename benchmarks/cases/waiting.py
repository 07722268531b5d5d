"""Many suspended runs: what holding them takes, and how soon one goes on. Each waits at a gate and for an event."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from support.stack import ok
from support.steps import gate, step

from . import Figure, milliseconds, work_off


def measure(stack, scaled):
    template = stack.up().publish(
        gate("ask", after=[]),
        step("approved", "benchmark.now", outputKey="approved"),
        step("reply", "flow.waitForEvent", {"event": "paid", "match": {"order": "{{ order }}"}}, after=[]),
        step("paid", "benchmark.now", outputKey="paid"),
        inputs=[{"key": "order", "type": "number"}],
    )
    process, runs = psutil.Process(stack.process.pid), []

    def delays(order):
        """Of the oldest runs, which the worker no longer has in memory."""
        [opening] = stack.gates(runs[order])
        approved_at = time.time()
        ok(stack.decide(opening))
        stack.until(runs[order], "completed", "approved")
        paid_at = time.time()
        ok(stack.api.post("/events", json={"event": "paid", "payload": {"order": order}}))
        state = stack.ended(runs[order])["state"]
        return 1000 * (state["approved"] - approved_at), 1000 * (state["paid"] - paid_at)

    sizes, tries, answered, rows = (scaled(1000), scaled(10_000)), scaled(15), 0, []
    for size in sizes:
        with ThreadPoolExecutor(8) as threads:
            runs += threads.map(
                lambda order: stack.start(template, {"order": order}), range(len(runs), size + answered)
            )
        work_off(stack)
        time.sleep(scaled(15))
        seconds, before = scaled(10), sum(process.cpu_times()[:2])
        time.sleep(seconds)
        cpu = 100 * (sum(process.cpu_times()[:2]) - before) / seconds
        inbox = milliseconds(lambda: ok(stack.api.get("/gates")))
        approval, event = map(statistics.median, zip(*map(delays, range(answered, answered + tries)), strict=True))
        answered += tries
        rows.append((approval, event, inbox, process.memory_info().rss / 1e6, cpu))
    titles = (
        ("An approval, to the next step", "ms", 100),
        ("An event, to the next step", "ms", None),
        ("The list of gates", "ms", 100),
        ("Memory while they wait", "MB", None),
        ("CPU while they wait", "% of a core", None),
    )
    for (what, unit, aim), values in zip(titles, zip(*rows, strict=True), strict=True):
        yield Figure(what, values, unit, aim, sizes, "suspended runs")
