"""No list is cut without a word."""

import asyncio
import json

import pytest
from mcp import Client as Assistant
from mcp import StdioServerParameters

from stepwell import Client
from support.browser import a_plan
from support.stack import STEPWELL, ok
from support.steps import for_each, gate, put, script
from support.workspaces import new_workspace

MANY = 55
LISTS = {
    "runs": "/runs",
    "audit": "/audit",
    "tickets": "/tickets",
    "plans": "/plans",
    "triggers firings": "/firings",
    "triggers deliveries": "/deliveries",
}


@pytest.fixture(scope="module")
def busy(stack):
    inside = new_workspace(stack)
    template = inside.publish(put("x", 1), triggers=[{"type": "webhook", "auth": "none"}])
    token = inside.items("/triggers", templateId=template, type="webhook")[0]["token"]
    agent = inside.items("/agents")[0]["id"]
    for number in range(MANY):
        ok(inside.api.post(f"{inside.url}/webhooks/{token}", json={"number": number}))
        ok(inside.api.post("/tickets", json={"title": f"Ticket {number}"}))
        a_plan(inside, agent)
    return inside


@pytest.mark.parametrize("command", LISTS)
def test_a_script_gets_everything_and_a_person_is_told_of_the_rest(busy, command):
    whole = [item.get("id", item) for item in busy.items(LISTS[command])]
    assert len(whole) >= MANY
    done = busy.cli(*command.split(), "--json")
    listed = json.loads(done.stdout)
    assert [item.get("id", item) for item in listed["items"]] == whole
    assert (listed["more"], done.stderr) == (False, "")
    table = busy.cli(*command.split())
    assert f"newest {len(table.stdout.splitlines()) - 1} " in table.stderr and "--limit" in table.stderr


@pytest.mark.parametrize(("limit", "more"), [(MANY - 1, True), (MANY, False), (MANY + 1, False)])
def test_a_limit_says_whether_it_left_any_out(busy, limit, more):
    done = busy.cli("tickets", "--json", "--limit", str(limit))
    listed = json.loads(done.stdout)
    assert (len(listed["items"]), listed["more"], bool(done.stderr)) == (min(limit, MANY), more, more)


def test_the_python_client_follows_the_pages(busy):
    with Client(busy.url, token=busy.token, workspace=busy.workspace) as client:
        assert [run["id"] for run in client.runs()] == [run["id"] for run in busy.items("/runs", limit=7)]


def test_an_assistant_can_get_every_run_and_is_told_what_else_is_cut(busy):
    asking = busy.begin(script("loud", "seq 10000"), for_each(list(range(201)), gate(), concurrency=201))
    busy.gates(asking, 201)

    async def converse():
        async with Assistant(StdioServerParameters(command=str(STEPWELL), args=["mcp"], env=busy.env)) as assistant:

            async def ask(tool, **given):
                return (await assistant.call_tool(tool, given)).content[0].text

            pages = [json.loads(await ask("list_runs"))]
            while pages[-1]["next"] and len(pages) < 10:
                pages.append(json.loads(await ask("list_runs", cursor=pages[-1]["next"])))
            return pages, json.loads(await ask("get_run", id=asking["id"])), await ask("get_log", run_id=asking["id"])

    pages, run, log = asyncio.run(converse())
    assert [one["id"] for page in pages for one in page["items"]] == [one["id"] for one in busy.items("/runs")]
    assert (len(run["gates"]), run["moreGates"]) == (200, True)
    notice, _, end = log.partition("\n")
    whole = busy.logs(asking)
    assert whole.endswith(end) and f"{len(whole) - len(end):,} characters" in notice
    assert "first 10" in busy.cli("approve", asking["id"], status=2).stderr
    busy.cancel(asking)
