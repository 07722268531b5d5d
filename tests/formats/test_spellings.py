import json

import pytest

from stepwell.app import load_registry
from stepwell.formats.registry import read_pipeline
from stepwell.testing.suites import Suite
from support.servers.mock_server import MockServer

REGISTRY = load_registry()
FORM = "headers: {content-TYPE: Application/x-www-form-urlencoded; charset=utf-8}"


def read(*steps, top=""):
    result = read_pipeline("\n".join([f"id: p\n{top}\nsteps:", *(f"- {step}" for step in steps)]).encode(), REGISTRY)
    return result.require().steps, result.faults


def step(body, settings, name="a", more=""):
    return f"{{id: {name}, bodyKey: {body}, with: {{{settings}}}, {more}}}"


def loop(items, body, settings, more=""):
    return step(body, settings, more=f"kind: forEach, items: {items}, {more}")


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ("http.request", f"url: 'http://h', {FORM}, body: {{v: 3.10}}"),
        ("http.request", f"url: 'http://h', {FORM}, body: {{v: [1, 3.10]}}"),
        ("http.request", "url: 'http://h', query: {v: [3.10]}"),
        ("pipeline.fail", "message: 3.10"),
        ("pipeline.condition", "switch: 3.10, cases: [a]"),
        ("conversation.promptAgent", "prompt: 3.10"),
        ("messaging.postSpace", "content: 3.10"),
        ("human.gate", "form: [{key: v, default: 3.10}]"),
        ("human.gate", "form: [{key: v, type: select, options: [3.10]}]"),
    ],
)
def test_a_setting_that_becomes_text_keeps_its_spelling(body, settings):
    [one], faults = read(step(body, settings))
    assert '"3.10"' in json.dumps(one.settings) and not faults


@pytest.mark.parametrize(
    ("one", "top"),
    [
        (step("pipeline.set", "value: 3.10"), ""),
        (step("http.request", "url: 'http://h', body: {v: 3.10}"), ""),
        (step("http.request", "url: 'http://h', json: {v: [3.10]}"), ""),
        (step("event.emit", "event: e, payload: {v: 3.10}"), ""),
        (step("flow.callPipeline", "templateId: c, input: {deep: {v: 3.10}}"), ""),
        (step("pipeline.condition", "predicate: {type: comparison, left: attempt, op: equals, right: 3.10}"), ""),
        (step("pipeline.set", "value: 1", more="outputSchema: {enum: [3.10]}"), ""),
        (step("pipeline.set", "value: 1"), "inputs: [{key: v, type: json, default: [3.10]}]"),
        (step("pipeline.set", "value: 1"), "triggers: [{type: manual, input: {v: 3.10}}]"),
        (step("pipeline.set", "value: 1"), "triggers: [{type: event, event: e, match: {v: 3.10}}]"),
        (loop("[3.10]", "pipeline.set", "value: '{{ item }}'"), ""),
        (loop("[3.10]", "pipeline.set", "value: '{{ item }} and {{ item * 2 }}'"), ""),
        (loop("[3.10]", "pipeline.set", "value: '{% if item %}x{% endif %}'"), ""),
        (loop("[{v: 3.10}]", "pipeline.set", "value: 'all of {{ item }}'"), ""),
        (loop("[3.10]", "pipeline.condition", "predicate: {type: comparison, left: item}"), ""),
    ],
)
def test_where_it_stays_a_number_validation_says_to_quote_it(one, top):
    steps, faults = read(one, top=top)
    [fault] = (fault for fault in faults if "3.10" in fault.message)
    assert (fault.severity, fault.line) == ("warning", 2 if top else 4)
    assert '"3.10"' in fault.remedy
    assert '"3.10"' not in steps[0].model_dump_json()


def test_nothing_is_said_where_a_number_is_plainly_meant():
    steps, faults = read(
        step(
            "pipeline.set", "value: [3.0, 0.00001, 0.0000001, 1e-5, !!float 2.50]", "a", "outputSchema: {minimum: 0.50}"
        ),
        step("pipeline.condition", "predicate: {type: comparison, left: n, op: gt, right: 0.50}", "b"),
        step("human.gate", "form: [{key: v, type: number, default: 0.50}]", "c"),
        top="budgetUsd: 1.50\nnotes: {v: 1.10}\ninputs: [{key: n, type: number, default: 0.50}]",
    )
    assert (steps[0].settings, faults) == ({"value": [3.0, 1e-5, 1e-7, 1e-5, 2.5]}, [])


@pytest.mark.parametrize(
    ("body", "settings"),
    [
        ("pipeline.bashScript", "script: 'echo ${#x} {{ item }}'"),
        ("pipeline.bashScript", "script: x, env: {V: '{{ item }}'}"),
        ("http.request", "url: 'http://h/{{ item }}'"),
        ("pipeline.set", "value: ['python{{ item }}', \"{{ 'v' ~ item }}\", '{{ item | string }}']"),
    ],
)
def test_items_that_are_only_used_as_text_keep_their_spelling(body, settings):
    [one], faults = read(loop("[3.9, 3.10, 01]", body, settings))
    assert (one.items, faults) == ([3.9, "3.10", "01"], [])


def test_each_field_of_an_item_goes_by_its_own_use():
    inner = step("pipeline.set", "value: '{{ row.python }} {{ row.share * 2 }}'", "b")
    [one], [fault] = read(
        f"{{id: a, kind: forEach, itemKey: row, items: [{{python: 3.10, share: 0.50}}], steps: [{inner}]}}"
    )
    assert one.items == [{"python": "3.10", "share": 0.5}]
    assert "0.50" in fault.message


def test_a_spelling_follows_aliases_and_merges():
    steps, _ = read(
        step("pipeline.bashScript", "script: x, env: &both {A: &one 3.10, B: 1.10}", "a"),
        step("pipeline.set", "value: *both", "b"),
        step("pipeline.bashScript", "script: x, env: {<<: [*both], B: 2, C: *one}", "c"),
        step("pipeline.bashScript", "script: x, env: {B: 2, <<: {B: 1.10}}", "d"),
    )
    assert steps[1].settings["value"] == {"A": 3.1, "B": 1.1}
    assert [one.settings["env"] for one in steps[2:]] == [{"A": "3.10", "B": 2, "C": "3.10"}, {"B": 2}]


def test_a_case_gives_a_text_input_as_it_is_typed(tmp_path):
    only = step("pipeline.set", "value: 'py{{ v }}'", more="outputKey: o")
    pipeline = f"id: p\ninputs: [{{key: v}}]\nsteps: [{only}]"
    cases = "cases: [{name: one, input: {v: 3.10}, expect: {state: {o: py3.10}}}]"
    suite = Suite(tmp_path / "p.test.yaml", texts=(cases.encode(), pipeline.encode()))
    assert suite.play(suite.cases[0]).problems == []


def test_spellings_reach_a_child_a_form_and_a_script(stack, tmp_path):
    inputs = [{"key": "v"}, {"key": "zip"}, {"key": "n", "type": "number"}, {"key": "j", "type": "json"}]
    inputs += [{"key": "pick", "type": "select", "options": ["3.1", "3.10"]}]
    echo = {"id": "a", "bodyKey": "pipeline.set", "with": {"value": "{{ input }}"}, "outputKey": "got"}
    child = stack.publish(echo, inputs=inputs)
    given = "{v: 3.10, zip: 01234, n: 0x10, j: 0.50, pick: 3.10, free: 007}"
    with MockServer() as server:
        steps = [
            step("flow.callPipeline", f"templateId: '{child}', input: {given}", "call", "outputKey: child"),
            step("http.request", f"url: '{server.url}', method: PUT, {FORM}, body: {{zip: 01234, sha: 12e56}}", "put"),
            loop("[3.9, 3.10]", "pipeline.bashScript", "script: 'echo python{{ item }}'", "outputKey: said"),
        ]
        (tmp_path / "p.yaml").write_text(f"id: spelt\nsteps: [{', '.join(steps)}]")
        run = json.loads(stack.cli("run", tmp_path / "p.yaml", "--json").stdout)
    assert run["state"]["child"]["got"] == {"v": "3.10", "zip": "01234", "n": 16, "j": 0.5, "pick": "3.10", "free": 7}
    assert server.requests[0].body == b"zip=01234&sha=12e56"
    assert run["state"]["said"] == ["python3.9", "python3.10"]
    assert "'free' is written 007" in stack.logs(run)
