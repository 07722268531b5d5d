"""The transport to an MCP server that is a program."""

import sys

import psutil
import pytest
import uvloop
from mcp import Client

from stepwell.activities.processes.sandbox import Launch
from stepwell.features.agents.own.mcp_tools import stdio_transport
from support.waiting import wait_for

SERVER = r"""
import json, os, subprocess, sys
helper = subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
print("a stray line", flush=True)
for line in sys.stdin:
    if "id" not in (asked := json.loads(line)):
        continue
    answer = {"error": {"code": -32601, "message": "no such method"}}
    if asked["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
        answer = {"result": {"protocolVersion": asked["params"]["protocolVersion"], **about}}
    elif asked["method"] == "tools/list":
        answer = {"result": {"tools": []}}
    elif asked["method"] == "tools/call":
        if asked["params"]["name"] == "die":
            os._exit(1)
        answer = {"result": {"content": [{"type": "text", "text": f"{helper.pid} \ud83d"}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
print("ended in order", file=sys.stderr)
"""


def call(folder, tool):
    async def talk(errors):
        async with Client(stdio_transport(Launch([sys.executable, "-c", SERVER], {}), str(folder), errors)) as client:
            return (await client.call_tool(tool, {})).content[0].text

    with (folder / "stderr").open("w") as errors:
        return uvloop.run(talk(errors))


def test_odd_output_is_borne_and_the_server_ends_in_order_with_all_that_it_started(tmp_path):
    helper, half_an_emoji = call(tmp_path, "any").split()
    assert (half_an_emoji, (tmp_path / "stderr").read_text()) == ("\ufffd", "ended in order\n")
    wait_for(lambda: not psutil.pid_exists(int(helper)) or psutil.Process(int(helper)).status() == "zombie", 5)


def test_a_server_that_dies_fails_the_call(tmp_path):
    with pytest.raises(Exception) as raised:
        call(tmp_path, "die")
    assert "Connection closed" in repr(raised.value)
