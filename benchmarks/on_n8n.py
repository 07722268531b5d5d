"""n8n on SQLite, called through webhooks, with Set nodes for steps and progress saved after each."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from servers import LOOPBACK, JsonClient, free_port, serving
from workloads import LENGTHS, measure

_CALLS_HOME = ("DIAGNOSTICS", "VERSION_NOTIFICATIONS", "TEMPLATES", "LICENSE_AUTO_RENEW", "COMMUNITY_PACKAGES")


def node(kind, version, **parameters):
    return {"type": f"n8n-nodes-base.{kind}", "typeVersion": version, "parameters": parameters}


def add_one_to(source):
    field = {"id": "x", "name": "x", "type": "number", "value": f"={{{{ $json.{source} + 1 }}}}"}
    return node("set", 3.4, assignments={"assignments": [field]}, options={})


def workflow(name, *steps):
    hook = node("webhook", 2, httpMethod="POST", path=name, responseMode="lastNode") | {"webhookId": name}
    nodes = [one | {"id": f"s{n}", "name": f"s{n}", "position": [200 * n, 0]} for n, one in enumerate([hook, *steps])]
    return {
        "id": name,
        "name": name,
        "active": False,
        "nodes": nodes,
        "connections": {
            source["name"]: {"main": [[{"node": target["name"], "type": "main", "index": 0}]]}
            for source, target in pairwise(nodes)
        },
        "settings": {"executionOrder": "v1", "saveExecutionProgress": True},
    }


def chain(length):
    return api.call(f"/webhook/chain{length}", {"x": 0})["x"]


def fan_out(width):
    return api.call("/webhook/fan", {"numbers": list(range(width))})["sum_x"]


workflows = [workflow(f"chain{n}", add_one_to("body.x"), *[add_one_to("x")] * (n - 1)) for n in LENGTHS]
split = node("splitOut", 1, fieldToSplitOut="body.numbers", options={"destinationFieldName": "x"})
total = node("summarize", 1.1, fieldsToSummarize={"values": [{"aggregation": "sum", "field": "x"}]}, options={})
workflows.append(workflow("fan", split, add_one_to("x"), total))

port = free_port()
api = JsonClient(port)
os.environ.update({f"N8N_{feature}_ENABLED": "false" for feature in (*_CALLS_HOME, "DYNAMIC_BANNERS")})
os.environ.update(
    N8N_USER_FOLDER=str(Path.cwd()),
    N8N_LISTEN_ADDRESS=LOOPBACK,
    N8N_PORT=str(port),
    N8N_RUNNERS_BROKER_PORT=str(free_port()),
    N8N_DISABLED_MODULES="mcp-registry,community-packages",
)
Path("workflows.json").write_text(json.dumps(workflows))
subprocess.run(["n8n", "import:workflow", "--input=workflows.json"], check=True, stdout=sys.stderr)
for one in workflows:
    subprocess.run(["n8n", "publish:workflow", f"--id={one['id']}"], check=True, stdout=sys.stderr)
with serving(["n8n", "start"], lambda: [fan_out(1), *map(chain, LENGTHS)]):
    measure("n8n", chain, fan_out)
