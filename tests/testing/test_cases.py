import json
from xml.etree import ElementTree

import pytest

from stepwell.engine.errors import Refused
from stepwell.testing import Suite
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
        ({"expects": {}}, r"tidy.test.yaml:5: error: cases.0.expects"),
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
