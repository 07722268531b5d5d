"""What a stack takes while nothing happens. It has run a pipeline, and has a schedule that is not due."""

import time

import psutil

from . import Figure, adding


def measure(stack, scaled):
    stack.up().run(*adding(3), triggers=[{"type": "manual"}, {"type": "schedule", "cron": "0 3 29 2 *"}])
    ours, temporal = psutil.Process(stack.process.pid), psutil.Process(stack.addresses["temporalPid"])
    groups = {"Stepwell": [ours, *(one for one in ours.children(True) if one != temporal)], "Temporal": [temporal]}

    def cpu_seconds():
        return {name: sum(sum(one.cpu_times()[:2]) for one in group) for name, group in groups.items()}

    time.sleep(scaled(10))
    seconds, before = scaled(30), cpu_seconds()
    time.sleep(seconds)
    for name, after in cpu_seconds().items():
        memory = sum(one.memory_info().rss for one in groups[name]) / 1e6
        yield Figure(f"Idle {name}: memory", [memory], "MB", 200 if name == "Stepwell" else None)
        yield Figure(f"Idle {name}: CPU", [100 * (after - before[name]) / seconds], "% of a core")
