import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from mcp import Client, StdioServerParameters

from stepwell.cli.run_filters import run_query
from stepwell.engine.errors import Refused
from support.stack import STEPWELL
from support.steps import fail, gate, script


def test_a_terminal_is_asked_and_only_the_runs_that_were_counted_are_retried(live, keyboard):
    stack, (terminal, type_line) = live.stack, keyboard
    counted = stack.run(fail("a"), title="Order 7", labels={"shop": "oslo"}, status="failed")
    command = live.start("runs", "retry", "--status", "failed", stdin=terminal)
    command.says("Retry 1 run? [y/N]")
    late = stack.ended(stack.start(counted["templateId"]), "failed")
    type_line("y")
    assert command.ends(1).out.startswith("1 retried: 1 failed.\n") and "Order 7" in command.out
    retry = stack.get(counted)["latestRetry"]
    assert stack.get(late)["latestRetry"] is None
    shown = live("runs", "show", counted["id"]).out
    assert "title: Order 7\n  labels: shop=oslo\n" in shown and f"retried: failed as {retry['id']}" in shown

    command = live.start("runs", "retry", "-q", "order 7", stdin=terminal)
    command.says("Retry 2 runs? [y/N]")
    type_line("")
    assert "Nothing was done" in command.ends(2).err and len(stack.items("/runs")) == 3


def test_a_refusal_shows_in_the_exit_status_and_no_filter_is_one(live):
    paid = live.stack.run(script("pay", "exit 1", idempotent=False), status="failed")
    plain = live.stack.run(fail("a"), status="failed")
    done = live("runs", "retry", "--since", "1h", "--detach", "--json", status=2)
    assert [run["id"] for run in done.json["runs"]] == [plain["id"]]
    assert done.json["refused"][0]["ids"] == [paid["id"]] and "1 refused: " in done.err
    assert "at least one filter" in live("runs", "cancel", "--yes", status=2).err


def test_times_are_local_or_some_time_ago_and_an_empty_filter_is_refused():
    since = datetime.fromisoformat(run_query(since="12h")["since"])
    assert abs(datetime.now(UTC) - since - timedelta(hours=12)) < timedelta(minutes=5)
    assert datetime.fromisoformat(run_query(until="2026-03-01")["until"]) == datetime(2026, 3, 2).astimezone()
    for filters in ({"since": "12"}, {"since": ""}, {"q": ""}, {"labels": [""]}, {"status": ""}):
        with pytest.raises(Refused):
            run_query(**filters)


def test_an_assistant_finds_retries_and_cancels(live):
    stack = live.stack
    failed, waiting = stack.run(fail("a"), title="Order 7", status="failed"), stack.begin(gate())
    server = StdioServerParameters(command=str(STEPWELL), args=["mcp"], env=stack.env)

    async def work():
        async with Client(server) as assistant:

            async def call(tool, **arguments):
                return json.loads((await assistant.call_tool(tool, arguments)).content[0].text)

            ids = [run["id"] for run in (await call("list_runs", q="ORDER 7", since="1h"))["items"]]
            return await call("retry_runs", ids=ids), await call("cancel_runs", ids=[waiting["id"]])

    retried, _ = asyncio.run(work())
    assert [run["retryId"] for run in retried["runs"]] == [stack.get(failed)["latestRetry"]["id"]]
    stack.ended(waiting, "cancelled")
