import json

import pytest

from stepwell.app import load_registry
from stepwell.engine.errors import Refused
from stepwell.formats.registry import export_pipeline, read_pipeline
from support.flows import outputs, publish
from support.servers.mock_server import MockServer, Reply
from support.stack import ok
from support.steps import each, gate, put, script, step


def exported(*steps, **fields):
    source = json.dumps({"id": "native", "steps": steps, **fields}).encode()
    registry = load_registry()
    return export_pipeline(
        registry.formats, read_pipeline(source, registry).require(), source, "native", "activepieces"
    )


def check(name, test, **fields):
    return step(name, "pipeline.condition", {"if": test}, kind="router", **fields)


def on(source, route):
    return [{"step": source, "route": route}]


def test_an_exported_pipeline_does_what_the_pipeline_does(stack):
    with MockServer(Reply({"n": 3})) as server:
        steps = [
            step("get-it", "http.request", {"url": server.url + "/{{ who }}"}, outputKey="got"),
            check("big", "{{ got.body.n > 2 and who != 'x' }}"),
            each(
                "send",
                ["a", "b"],
                step(
                    "post",
                    "http.request",
                    {"url": server.url, "method": "post", "json": {"v": "{{ index }}{{ item | upper }}"}},
                ),
                after=on("big", True),
                concurrency=1,
            ),
            put("small", 0, after=on("big", False)),
            put("new", "{{ got.body.n + 1 }}", kind="join", after=["send", "small"]),
        ]
        inputs = [{"key": "who", "default": "a/b"}]
        native = stack.ended(stack.start(stack.publish(*steps, inputs=inputs)))
        flow = stack.ended(stack.start(publish(stack, exported(*steps, inputs=inputs))))
    sent = [(got.method, got.target, got.body) for got in server.requests]
    assert (len(sent), sent[3:]) == (6, sent[:3])
    assert outputs(flow)["step_new"] == native["state"]["new"] == 4


def test_an_exported_gate_still_fails_closed(stack):
    run = stack.start(publish(stack, exported(gate(), step("nap", "flow.sleep", {"duration": "1s"}), id="gated")))
    ok(stack.decide(stack.gates(run)[0], "rejected"))
    assert stack.ended(run, "failed")["steps"]["nap"]["status"] != "completed"


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([put("a", 1), script("sh", "ls")], "the step 'sh': pipeline.bashScript has no counterpart"),
        ([put("a", 1), put("b", 1), put("c", 1, after=["a"])], "the step 'a': several steps follow it at once"),
        ([put("a", 1), put("b", 1, after=[])], "the step 'b': it runs beside other steps"),
        ([gate(settings={"quorum": 2, "selfApproval": False})], "an approval has no `quorum` or `selfApproval`"),
        ([gate(settings={"quorum": 1, "show": [{"text": "a"}], "notify": ["a@b.c"]})], "has no `show` or `notify`"),
        ([put("a", 1, when=False)], "the step 'a': a flow has no `when`"),
        ([put("a", [1]), put("b", "{{ a | sum }}")], "the step 'b': the filter `sum`"),
        (
            [
                check("c", True),
                put("a", 1, after=on("c", True)),
                put("b", 1, after=on("c", False)),
                put("j", 1, after=["a", "b"]),
            ],
            "the step 'j'",
        ),
    ],
)
def test_a_pipeline_that_is_no_tree_names_the_step_that_prevents_it(steps, cause):
    with pytest.raises(Refused, match=cause):
        exported(*steps)
