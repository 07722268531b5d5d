import json
from xml.etree import ElementTree

import pytest

from stepwell.engine.errors import Refused
from stepwell.testing import Suite
from support import flows
from support.stack import ok
from support.steps import each, gate, put, script, step

STEPS = [
    script(
        "size", "du -s {{ dir }}", "json", retryPolicy={"maxAttempts": 2, "initialDelayMs": 3_600_000}, timeout="1m"
    ),
    step("big", "pipeline.condition", {"if": "{{ size > 500 }}"}, kind="router"),
    gate(after=[{"step": "big", "route": True}]),
    put("small", True, after=[{"step": "big", "route": False}]),
]


@pytest.fixture
def write(tmp_path):
    def write(*cases):
        inputs = [{"key": "dir", "default": "logs"}, {"key": "n", "type": "number"}]
        (tmp_path / "tidy.json").write_text(json.dumps({"id": "tidy", "inputs": inputs, "steps": STEPS}))
        (tmp_path / "tidy.test.yaml").write_text(
            json.dumps({"cases": [{"name": "case", **case} for case in cases]}, indent=1)
        )
        return tmp_path / "tidy.test.yaml"

    return write


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"steps": {"size": [{"error": "busy"}, {"output": 1}]}, "expect": {"state": {"small": True}}}, None),
        ({"steps": {"size": {"timeout": True}}, "expect": {"status": "failed", "error": "timed out after 1m"}}, None),
        ({"input": {"n": "x"}, "expect": {"status": "refused", "error": "must be a number"}}, None),
        ({"steps": {"size": {"output": 1}}, "expect": {"with": {"size": {"script": "du -s logs"}}}}, None),
        ({"steps": {"size": {"output": 1}}, "expect": {"state": {"small": 1}}}, "The state's 'small' is true, not 1."),
        (
            {"steps": {"size": {"output": 1}}, "expect": {"steps": {"ask": "completed"}}},
            "Step 'ask' is skipped, not completed.",
        ),
        ({"steps": {"size": {"error": "full"}}}, "The run is failed, not completed: step 'size' failed: full"),
        ({}, "In step 'big', its route depends on 'size'. Give that a stand-in under `steps`."),
        (
            {"steps": {"size": {"output": 900}}},
            "In step 'ask', its route depends on 'ask'. Give that a stand-in under `steps`.",
        ),
        (
            {"steps": {"size": {"output": 1}, "ask": {"decision": "approved"}}},
            "The stand-in for 'ask' was never used, because the step never ran.",
        ),
    ],
)
def test_a_case_passes_or_says_what_differs(write, case, problem):
    suite = Suite(write(case))
    assert suite.play(suite.cases[0]).problems == ([problem] if problem else [])


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            {"steps": {"sise[0]": {"output": 1}}},
            r"tidy.test.yaml:6: error: The pipeline has no step 'sise'. Did you mean 'size'",
        ),
        ({"expects": {}}, r"tidy.test.yaml:5: error: .*expects` is not a known key. Did you mean 'expect'"),
        ({"steps": {"size": {"output": 1, "error": "x"}}}, "only one of"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(write, case, message):
    with pytest.raises(Refused, match=message):
        Suite(write(case))


def test_the_command_reports_what_was_not_tried_and_writes_junit(new_stack, write, tmp_path):
    write(
        {"steps": {"size": {"output": 1}}},
        {"name": "<wrong>\x1b", "steps": {"size": {"output": 2}}, "expect": {"status": "failed"}},
    )
    shown = new_stack().cli("test", str(tmp_path), "--junit", str(tmp_path / "junit.xml"), status=1).stdout
    assert "Steps that no case reached: ask\n" in shown and "Routes that no case took: big → true\n" in shown
    assert shown.endswith("2 cases: 1 passed, 1 failed.\n")
    [suite] = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite[1][0].get("message") == "The run is completed, not failed."


def test_a_case_written_from_a_run_passes_until_the_pipeline_changes(stack, tmp_path):
    flaky = script(
        "n", "test {{ attempt }} = 2 && echo {{ item }}", "json", retryPolicy={"maxAttempts": 2, "initialDelayMs": 1}
    )
    steps = [each("loop", [1, 2], flaky), gate(), put("total", "{{ loop | sum(attribute='n') }} by {{ ask.by }}")]
    run = stack.begin(*steps)
    ok(stack.decide(stack.gates(run)[0]))
    stack.ended(run)
    pipeline = tmp_path / "recorded.json"
    pipeline.write_text(json.dumps({"id": "recorded", "steps": steps}))
    stack.cli("test", str(pipeline), "--from-run", run["id"])
    assert "1 passed" in stack.cli("test", str(pipeline)).stdout
    pipeline.write_text(json.dumps({"id": "recorded", "steps": [*steps[:2], put("total", 0)]}))
    assert "'total' is 0, not \"3 by admin\"" in stack.cli("test", str(pipeline), status=1).stdout


HOOK = {
    "type": "webhook",
    "events": ["pull_request.opened"],
    "match": {"payload.draft": False},
    "input": {"title": "{{ payload.title }}"},
}
OPENED = {"event": "pull_request", "payload": {"action": "opened", "draft": False, "title": "Fix"}}


def problems(folder, pipeline, case):
    (folder / "one.json").write_text(json.dumps(pipeline))
    (folder / "one.test.yaml").write_text(json.dumps({"cases": [{"name": "case", **case}]}))
    suite = Suite(folder / "one.test.yaml")
    return " ".join(suite.play(suite.cases[0]).problems)


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"trigger": OPENED, "expect": {"state": {"said": "Fix"}}}, None),
        ({"trigger": {**OPENED, "event": "push"}, "expect": {"status": "filtered", "error": "`events`"}}, None),
        ({"trigger": {**OPENED, "payload": {"action": "opened"}}}, "`match` wants 'payload.draft' to be false"),
        ({"trigger": {}, "event": "webhok"}, "Did you mean 'webhook'?"),
        ({"input": OPENED}, "`input` does not pass through the trigger, which makes 'title'"),
    ],
)
def test_a_case_may_start_at_its_trigger(tmp_path, case, problem):
    pipeline = {"id": "one", "triggers": [HOOK], "steps": [put("said", "{{ title }}")]}
    found = problems(tmp_path, pipeline, {"event": "webhook", **case})
    assert problem in found if problem else not found


def test_a_case_sees_what_a_flows_step_would_send(tmp_path):
    sent = {"url": "{{trigger.output.site}}/{{first.output.id}}", "key": "{{variables['KEY']}}"}
    steps = [
        flows.mapper("keyed", {"key": "{{variables['KEY']}}"}),
        flows.code("first", "export const code = () => 1"),
        flows.piece("send", "http", "send_request", sent | {"n": "{{trigger.output.n + 1}}"}),
    ]
    wanted = {"url": "https://a.example/{{first.output.id}}", "key": "***", "n": 2}
    case = {"input": {"site": "https://a.example", "n": 1}, "expect": {"with": {"send": {"input": wanted}}}}
    assert problems(tmp_path, flows.flow(*steps), case) == ""
    wanted["url"], case["steps"] = "https://a.example/7", {"first": {"output": {"output": {"id": 7}}}}
    assert problems(tmp_path, flows.flow(*steps), case) == ""


def test_a_case_from_a_run_has_what_a_body_wrote_besides_its_output(stack, tmp_path):
    read = {"id": "read", "bodyKey": "meeting.readTranscript", "with": {"transcript": "Ana: hi"}}
    pipeline = tmp_path / "wrote.json"
    pipeline.write_text(json.dumps({"id": "wrote", "steps": [read]}))
    run = stack.run(read)
    stack.cli("test", str(pipeline), "--from-run", run["id"])
    suite = Suite(tmp_path / "wrote.test.yaml")
    assert suite.cases[0].expect.state["speakers"] == ["Ana"]
    assert suite.play(suite.cases[0]).problems == []
