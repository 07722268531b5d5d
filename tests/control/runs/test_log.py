"""The execution log, through the API."""

import json

import pytest

from stepwell.cli.progress import Progress
from support.stack import ok
from support.steps import each, fail, gate, put, script, step
from support.waiting import wait_for


def server_sent(stack, run, **headers):
    with stack.api.stream("GET", f"/runs/{run['id']}/events", headers=headers) as response:
        fields = {}
        for line in response.iter_lines():
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif "event" in fields:
                yield fields["event"], json.loads(fields["data"]), fields.get("id")
                fields = {}


@pytest.mark.parametrize("limit", [1, 3, 1000])
def test_the_tree_is_depth_first_through_loops_and_child_runs_on_pages_of_any_size(stack, limit):
    grandchild = stack.publish(put("leaf", 1))
    child = stack.publish(step("inner", "flow.callPipeline", {"templateId": grandchild}), put("last", 1))
    loop = each("loop", [1, 2], step("call", "flow.callPipeline", {"templateId": child}))
    run = stack.run(loop, put("end", 1))
    item = [("loop", 1), ("call", 2), ("inner", 3), ("leaf", 4), ("last", 3)]
    assert [(node["stepId"], node["depth"]) for node in stack.tree(run, limit=limit)] == [
        ("loop", 0),
        *item,
        *item,
        ("end", 0),
    ]


def test_a_live_run_shows_where_it_is_with_its_input_log_and_progress(stack, tmp_path):
    free = tmp_path / "free"
    run = stack.begin(step("work", "test.halfway", {"until": "{{ free }}"}), input={"free": str(free)})
    node = wait_for(lambda: (found := stack.api.get(f"/runs/{run['id']}/nodes/1").json()).get("progress") and found)
    assert (node["status"], node["input"]["until"], node["progress"]["total"]) == ("running", str(free), 4)
    assert stack.logs(run) == "hello\n"
    free.touch()
    stack.ended(run)
    node = ok(stack.api.get(f"/runs/{run['id']}/nodes/1"))
    assert (node["status"], node["output"], node["attempts"]) == ("completed", 5, 1)
    assert node["startedAt"] < node["finishedAt"]


def test_events_follow_a_run_and_can_be_resumed(stack):
    run = stack.begin(script("first", "echo one"), gate(), script("second", "echo two"))
    seen, last_id = [], None
    for kind, data, event_id in server_sent(stack, run):
        seen.append((kind, data))
        last_id = event_id or last_id
        if (kind, data) == ("run", {"status": "suspended"}):
            break
    ok(stack.decide(stack.gates(run)[0]))
    later = [(kind, data) for kind, data, _ in server_sent(stack, run, **{"Last-Event-ID": last_id})]
    assert [data["text"] for kind, data in seen + later if kind == "log"] == ["one\n", "two\n"]
    assert {data["stepId"]: data["status"] for kind, data in later if kind == "node"} == {
        "ask": "completed",
        "second": "completed",
    }
    assert later[-1] == ("run", {"status": "completed"})


def test_runs_are_filtered_and_paged_newest_first(stack):
    template = stack.publish(fail("odd", when="{{ n % 2 == 1 }}"), inputs=[{"key": "n", "type": "number"}])
    runs = [stack.ended(stack.start(template, {"n": n}), None)["id"] for n in range(5)]
    assert [run["id"] for run in stack.items("/runs", templateId=template, limit=2)] == runs[::-1]
    assert [run["id"] for run in stack.items("/runs", templateId=template, status="failed")] == [runs[3], runs[1]]
    assert stack.get({"id": runs[0][:10]})["id"] == runs[0]


def test_a_failed_run_is_shown_in_pieces_that_lead_to_the_cause(stack):
    one = script("one", "echo said {{ item }} >&2; test {{ item }} != 2")
    run = stack.run(put("first", 1), each("loop", [1, 2], one), status="failed")
    retried = stack.ended(ok(stack.api.post(f"/runs/{run['id']}/retry")), "failed")
    at = f"/runs/{run['id']}"

    outline = ok(stack.api.get(f"{at}/outline"))
    cause, shown = outline["cause"], {node["stepId"]: node for node in outline["nodes"]}
    assert (cause["path"], shown["one"], outline["retriedAs"]) == (run["failedStep"], cause, retried["id"])
    assert [node["stepId"] for node in stack.items(f"{at}/nodes", limit=1)] == ["first", "loop"]
    [item] = stack.items(f"{at}/nodes", parent=shown["loop"]["seq"], status="failed")
    assert item["seq"] == cause["parentSeq"]
    assert [chunk["text"] for chunk in stack.items(f"{at}/logs/tail", seq=cause["seq"])] == ["said 2\n"]
    assert sorted(stack.api.get(f"{at}/logs/text").text.splitlines()) == ["said 1", "said 2"]
    totals = [day for day in stack.items("/statistics", since="2000-01-01") if day["templateId"] == run["templateId"]]
    assert [sum(day[name] for day in totals) for name in ("runs", "completed", "failed")] == [2, 0, 2]


@pytest.mark.parametrize("count", [2, 4500])
def test_a_stream_closes_a_loop_after_all_its_items(stack, count):
    run = stack.run(each("loop", list(range(count)), put("inner", 1)), put("after", 2))
    progress = Progress(verbose=False)
    for event in stack.api.get(f"/runs/{run['id']}/events").text.split("\n\n")[:-1]:
        fields = dict(line.split(": ", 1) for line in event.splitlines())
        progress.take(fields["event"], json.loads(fields["data"]))
    loop, after = (text for _, text in progress.new_lines())
    assert (loop.endswith(f" {count:,} items"), after.split()[1]) == (True, "after")
