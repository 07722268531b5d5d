"""Stepwell as `stepwell up` starts it, called through its HTTP API."""

import os
import sys
from pathlib import Path

from servers import JsonClient, free_port, serving
from workloads import LENGTHS, measure

STEPS = {
    "default": lambda x: {"bodyKey": "benchmark.add", "with": {"x": f"{{{{ {x} }}}}"}},
    "pure": lambda x: {"bodyKey": "benchmark.addPure", "with": {"x": f"{{{{ {x} }}}}"}},
    "set": lambda x: {"bodyKey": "pipeline.set", "with": {"value": f"{{{{ {x} + 1 }}}}"}},
}

home, port = Path("home").resolve(), free_port()
api = JsonClient(port)


def call(path, body):
    return api.call(f"/api/workspaces/default{path}", body, Authorization=bearer)


def publish(name, key, steps):
    call("/templates?publish=true", {"id": name, "inputs": [{"key": key, "type": "json"}], "steps": steps})


def state_after(name, **given):
    run = call(f"/templates/{name}/runs?wait=500", {"input": given})
    if run["status"] != "completed":
        raise RuntimeError(f"{name} is {run['status']}: {run['error']}")
    return run["state"]


def time_class(kind):
    step = STEPS[kind]
    for length in LENGTHS:
        publish(f"{kind}-{length}", "x", [{"id": f"s{n}", **step("x"), "outputKey": "x"} for n in range(length)])
    each = {"id": "each", "kind": "forEach", "items": "{{ numbers }}", **step("item"), "outputKey": "added"}
    publish(f"{kind}-fan", "numbers", [each])
    measure(
        f"stepwell {kind}",
        lambda length: state_after(f"{kind}-{length}", x=0)["x"],
        lambda width: sum(state_after(f"{kind}-fan", numbers=list(range(width)))["added"]),
    )


os.environ.update(STEPWELL_HOME=str(home), STEPWELL_BODIES=str(Path(__file__).with_name("bodies.py")))
up = [str(Path(sys.executable).with_name("stepwell")), "up", "--json", "--port", str(port)]
with serving(up, lambda: api.call("/healthz")):
    bearer = f"Bearer {(home / 'token').read_text().strip()}"
    for kind in STEPS:
        time_class(kind)
