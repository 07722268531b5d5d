"""What the sandbox adds to an agent's command, and to a script step."""

import json
import statistics
import time

import uvloop

from stepwell.activities.processes.sandbox import Mount
from support.confining import Step, run_in
from support.stack import ok
from support.steps import step
from support.workspaces import new_token

from . import Figure, milliseconds


async def _added_to_a_command(folder, count):
    """As an agent has it: a checkout, the objects that it borrows, the proxy and a gateway."""
    context, times = Step(folder / "agents-home"), {True: [], False: []}
    mounts = [Mount(context.settings.home / "spaces" / name, name == "checkout") for name in ("checkout", "objects")]
    for mount in mounts:
        mount.path.mkdir(parents=True, exist_ok=True)

    async def gateway(reader, writer):
        pass

    async with context.confinement(*mounts) as inside, context.confinement(confined=False) as outside:
        await inside.serve(gateway)
        for _ in range(count + 1):
            for confinement in (inside, outside):
                began = time.perf_counter()
                done = await run_in(confinement, ["bash", "-c", "echo $$"], cwd=mounts[0].path)
                times[confinement is inside].append(1000 * (time.perf_counter() - began))
                assert (done.stdout == "2\n") == (confinement is inside)
    return statistics.median(times[True][1:]) - statistics.median(times[False][1:])


def measure(stack, scaled):
    sizes = scaled(10), scaled(100)
    added = [uvloop.run(_added_to_a_command(stack.folder, count)) for count in sizes]
    yield Figure("The sandbox, for an agent's command", added, "ms", 25, sizes, "in a row")

    editor = stack.up().client(new_token(stack, "editor", "editor"))

    def each_step(name, api, length, **settings):
        steps = [step(f"s{n}", "pipeline.bashScript", {"script": "echo $$", **settings}) for n in range(length)]
        steps[-1]["outputKey"] = "pid"
        ok(api.post("/templates?publish=true", content=json.dumps({"id": name, "steps": steps})))

        def run():
            assert (stack.ended(stack.start(name))["state"]["pid"] == "2") == (name != "plain")

        return milliseconds(run, 3) / length

    plain = [each_step("plain", stack.api, length) for length in sizes]
    for what, name, api, settings in (
        ("The sandbox, for a script step", "confined", stack.api, {"sandbox": True}),
        ("The sandbox, for an editor's script step", "editors", editor, {}),
    ):
        added = [each_step(name, api, length, **settings) - base for length, base in zip(sizes, plain, strict=True)]
        yield Figure(what, added, "ms", None, sizes, "in a row")
