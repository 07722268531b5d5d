"""What a step of each kind costs, and how soon one stops."""

from functools import partial

from support.steps import script, step
from support.waiting import wait_for

from . import Figure, milliseconds

_X = "{{ x | default(0) }}"
_PUT = {"key": "x", "value": "{{ x | default(0) | int + 1 }}"}
_KINDS = {
    "A Python step": ("benchmark.add", {"x": _X}, None),
    "A script step": ("pipeline.bashScript", {"script": f"echo $(( {_X} + 1 ))", "parse": "json"}, 10),
    "A warm code step": ("activepieces.code", {"code": "export const code = ({x}) => x + 1", "inputs": {"x": _X}}, 20),
    "A warm piece step": (
        "activepieces.piece",
        {"piece": "store", "version": "0.6.20", "action": "put", "props": _PUT},
        20,
    ),
}


def measure(stack, scaled):
    stack.up()
    sizes, python = (scaled(20), scaled(200)), None

    def run(template, length):
        assert int(stack.ended(stack.start(template))["state"]["x"]) == length

    def each_step(key, settings, length):
        template = stack.publish(*(step(f"s{n}", key, settings, outputKey="x") for n in range(length)))
        return milliseconds(partial(run, template, length), 3) / length

    for what, (key, settings, aim) in _KINDS.items():
        each_step(key, settings, 1)
        times = [each_step(key, settings, length) for length in sizes]
        if python:
            times, what = [ours - base for ours, base in zip(times, python, strict=True)], f"{what}, over a Python one"
        python = python or times
        yield Figure(what, times, "ms", aim, sizes, "in a row")

    def cancelling():
        run = stack.begin(script("stubborn", "trap '' TERM; echo begun; sleep 600"))
        wait_for(partial(stack.logs, run))
        return milliseconds(lambda: stack.ended(stack.cancel(run), "cancelled"), 1)

    yield Figure("Cancelling a script that ignores SIGTERM", [max(cancelling() for _ in range(3))], "ms", 3000)
