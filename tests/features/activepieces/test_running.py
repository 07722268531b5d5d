import json

import pytest

from stepwell.features.activepieces.format.deep_json import dumps
from support.flows import chain, code, failing, flow, loop, mapper, outputs, piece, publish, router, run_flow, trigger
from support.pieces import Blog, connect_wordpress
from support.servers.mock_server import HANG_UP, MockServer, Reply
from support.servers.model_server import ModelServer
from support.stack import ok
from support.steps import statuses


def request(name, url, method="GET", go_on=False, **input):
    return piece(name, "http", "send_request", {"method": method, "url": url, **input}, go_on=go_on)


def store(name, action, **input):
    return piece(name, "store", action, {"key": "k", "store_scope": "RUN", **input})


def test_the_command_runs_a_flow_file_whose_input_is_the_triggers_output(stack, tmp_path):
    double = code("double", "export const code = async (i: {n: number}) => i.n * 2", {"n": "{{trigger.body.n}}"})
    (tmp_path / "flow.json").write_bytes(dumps(flow(double, mapper("m", {"t": "is {{double}}"}), schema="16")))
    run = json.loads(stack.cli("run", tmp_path / "flow.json", "--input", '{"body": {"n": 21}}', "--json").stdout)
    assert run["state"] == {
        "trigger": {"output": {"body": {"n": 21}}},
        "double": {"output": 42},
        "m": {"output": {"t": "is 42"}},
    }


def test_first_match_runs_one_branch_even_an_empty_one_and_then_goes_on(stack):
    first = router(
        "first", (False, mapper("no")), (True, mapper("yes")), (True, mapper("late")), (None, mapper("other"))
    )
    empty, none = router("empty", (True,), (None, mapper("never"))), router("neither", (False, mapper("nor")))
    run = run_flow(stack, first, empty, none, mapper("end", {"saw": "{{yes.output.ran}}/{{no.output.ran}}"}))
    assert outputs(run).keys() == {"first", "yes", "empty", "neither", "end"}
    assert [branch["evaluation"] for branch in outputs(run)["first"]["branches"]] == [False, True, True, False]
    assert outputs(run)["end"] == {"saw": "yes/"}


def test_all_match_runs_each_true_branch_in_order(stack):
    def note(letter):
        return store(letter, "append", value=letter)

    inner = router("inner", (True, note("b")), (None, note("x")))
    branches = (
        (True, note("a"), inner),
        (False, note("y")),
        (True, note("c")),
        (True,),
        (True, note("d")),
        (None, note("z")),
    )
    run = run_flow(stack, router("r", *branches, mode="EXECUTE_ALL_MATCH"), note("e"))
    assert outputs(run)["e"] == "abcde"


def test_a_loop_counts_from_one_and_keeps_its_steps_in_iterations(stack):
    cell = mapper("cell", {"v": "{{loop.output.index}}{{loop.output.item}}{{inner.output.item}}"})
    steps = loop("loop", "{{trigger.output.rows}}", loop("inner", "{{['x']}}", cell), failing("bad", go_on=True))
    after = mapper("after", {"v": "{{loop.output.iterations[1].inner.output.iterations[0].cell.output.v}}{{cell}}"})
    run = run_flow(
        stack, steps, loop("neither", "{{[]}}", mapper("m")), loop("bare", "{{[7]}}"), after, input={"rows": ["a", "b"]}
    )
    got = outputs(run)
    assert (got["after"], got["loop"]["item"], got["loop"]["index"]) == ({"v": "2bx"}, "b", 2)
    assert got["loop"]["iterations"][0]["bad"]["status"] == "FAILED"
    assert (got["neither"], got["bare"]) == (
        {"index": 0, "iterations": []},
        {"item": 7, "index": 1, "iterations": [{}]},
    )


def test_a_loop_over_a_large_list_gives_every_iteration(stack):
    rows = [{"n": number, "pad": "x" * 5000} for number in range(30)]
    each = loop("l", "{{trigger.output.rows}}", mapper("m", {"row": "{{l.output.item}}"}))
    iterations = outputs(run_flow(stack, each, input={"rows": rows}))["l"]["iterations"]
    assert [one["m"]["output"]["row"] for one in iterations] == rows


def test_a_loop_over_no_list_and_a_failure_inside_one_fail_the_run(stack):
    assert "its items must be a list, and are text" in run_flow(stack, loop("l", "[1]"), status="failed")["error"]
    run = run_flow(stack, loop("l", "{{[1, 2]}}", failing("f", "at {{l.output.item}}")), mapper("m"), status="failed")
    assert "at 1" in run["error"]
    assert statuses(run)["m"] == "pending"


def test_a_step_may_have_a_name_that_the_engine_uses(stack):
    each = loop("index", "{{input.output.list}}", mapper("secrets", {"v": "{{index.output.index}}"}))
    end = mapper("end", {"v": "{{index.output.iterations[0].secrets.output.v}}"})
    assert outputs(run_flow(stack, mapper("input", {"list": ["a"]}), each, end))["end"] == {"v": 1}


def test_the_input_cannot_pass_for_a_step_that_did_not_run(stack):
    steps = router("r", (False, mapper("check"))), mapper("off", skip=True)
    fake = {name: {"output": "forged"} for name in ("check", "off")}
    run = run_flow(stack, *steps, mapper("end", {"v": "{{check.output}}{{off.output}}"}), input=fake)
    assert outputs(run)["end"] == {"v": ""}
    assert statuses(run)["off"] == "skipped"


def test_a_failure_that_is_tolerated_takes_its_branch_and_shows_its_status(stack):
    with MockServer(lambda got: Reply({"why": "gone"}, 404 if got.path == "/bad" else 200)) as server:
        steps = [request(name, f"{server.url}/{name}", go_on=True) for name in ("bad", "good")]
        for step in steps:
            name = step["name"]
            step["continueOnFailureBranches"] = {
                "onSuccess": chain(mapper(f"{name}_ok")),
                "onFailure": mapper(f"{name}_no"),
            }
        run = run_flow(
            stack, *steps, failing("plain", go_on=True), mapper("end", {"e": "{{JSON.parse(bad.error.message)}}"})
        )
    assert outputs(run).keys() == {"bad_no", "good", "good_ok", "end"}
    error = outputs(run)["end"]["e"]
    assert (error["__apErrorVersion"], error["status"], error["responseBody"]) == (1, 404, {"why": "gone"})
    assert json.loads(run["state"]["plain"]["error"]["message"])["message"] == "boom"


def test_stop_flow_completes_the_run_there(stack):
    run = run_flow(stack, router("r", (True, piece("stop", "flow-helper", "stopFlow"))), failing("never"))
    assert statuses(run)["never"] != "failed"


def test_a_request_carries_its_parts_and_masks_its_connection(stack):
    ok(stack.api.put("/secrets/flow-key", json={"value": "hush-hush-token"}))
    with MockServer(lambda got: Reply(json.dumps({"echo": got.headers["Authorization"]}))) as server:
        auth = {"authType": "BEARER_TOKEN", "authFields": {"token": "{{connections.flow-key.secret_text}}"}}
        post = request("post", server.url, "POST", body_type="json", body={"data": {"a": "{{1 + 1}}"}}, **auth)
        old = request("old", server.url, "PUT", body={"data": 1}, queryParams={"q": "a b"})
        old["settings"]["pieceVersion"] = "~0.3.0"
        form = request("form", server.url, "POST", body_type="form_data", body={"data": {"f": "text"}})
        run = run_flow(stack, post, old, form)
    first, second, third = server.requests
    assert (first.json, first.headers["Authorization"]) == ({"a": 2}, "Bearer hush-hush-token")
    assert (second.json, second.query) == ({"data": 1}, {"q": ["a b"]})
    assert third.headers["Content-Type"].startswith("multipart/form-data; boundary=")
    assert b'name="f"\r\n\r\ntext' in third.body
    assert outputs(run)["post"]["body"] == {"echo": "Bearer ***"}
    assert "hush-hush" not in json.dumps(stack.history(run))


@pytest.mark.parametrize(
    ("mode", "answer", "tries", "status"),
    [("retry_all", 404, 3, "failed"), ("retry_5xx", 404, 1, "completed"), ("continue_all", 500, 1, "completed")],
)
def test_a_request_follows_its_failure_mode(stack, mode, answer, tries, status):
    with MockServer(Reply("no", answer)) as server:
        run = run_flow(stack, request("r", server.url, failureMode=mode), status=status)
    assert len(server.requests) == tries
    assert status == "failed" or outputs(run)["r"]["response"] == {"status": answer, "body": "no"}


def test_a_post_whose_outcome_is_unknown_is_never_sent_again(stack):
    with MockServer(HANG_UP) as server:
        run = run_flow(stack, request("r", server.url, "POST", go_on=True, failureMode="retry_all"), status="failed")
    assert (len(server.requests), "outcome unknown" in run["error"]) == (1, True)


def test_the_store_keeps_lists_and_text(stack):
    steps = [
        store("a", "add_to_list", value=["x", "y", "x"], ignore_if_exists=True),
        store("b", "add_to_list", value=["y"]),
        store("c", "remove_from_list", value="y"),
        store("d", "remove_value"),
        store("e", "get", defaultValue="none"),
    ]
    assert outputs(run_flow(stack, *steps)) == {
        "a": ["x", "y"],
        "b": ["x", "y", "y"],
        "c": ["x", "y"],
        "d": {"success": True},
        "e": "none",
    }


def test_delays_give_their_outputs(stack):
    steps = (
        piece("a", "delay", "delayFor", {"delayFor": "0.05"}),
        piece("b", "delay", "delay_until", {"delayUntilTimestamp": "2020-01-01"}),
    )
    assert outputs(run_flow(stack, *steps)) == {
        "a": {"delayForInMs": 50, "success": True},
        "b": {"delayTill": "2020-01-01T00:00:00.000Z", "success": True},
    }


def test_what_a_step_lacks_is_named_before_any_step_runs(stack):
    steps = [
        mapper("first"),
        mapper("a", {"v": "{{connections['absent']}}"}),
        mapper("b", {"v": "{{variables.unset}}"}),
        piece("c", "subflows", "callFlow", {"flowId": "nobody"}),
    ]
    run = run_flow(stack, *steps, status="failed")
    for cause in (
        "'a' cannot run: the connection absent",
        "'b' cannot run: the secret unset",
        "'c' cannot run: There is no",
    ):
        assert cause in run["error"]
    assert run["state"] == {}


def test_a_subflow_is_waited_for_or_only_started(stack):
    reply = piece("reply", "subflows", "returnResponse", {"response": {"response": {"n": "{{l.output.item}}"}}})
    child = publish(
        stack, flow(loop("l", "{{trigger.output.data.list}}", reply), start=trigger("subflows", "callableFlow"))
    )

    def call(name, wait, items, **fields):
        input = {"flowId": child, "flowProps": {"payload": {"list": items}}, "waitForResponse": wait}
        return piece(name, "subflows", "callFlow", input, **fields)

    run = run_flow(stack, call("a", True, [5, 6]), call("b", False, [7]), call("c", True, "no list", go_on=True))
    assert outputs(run)["a"] == {"status": "success", "data": {"n": 5}}
    assert stack.ended({"id": outputs(run)["b"]["runId"]})["input"] == {"data": {"list": [7]}}
    assert "must be a list" in run["state"]["c"]["error"]["message"]


def test_a_disapproval_that_no_step_reads_fails_the_flow(stack):
    run = stack.start(publish(stack, flow(piece("ask", "approval", "wait_for_approval"), mapper("pay"))))
    ok(stack.decide(stack.gates(run)[0], "rejected"))
    run = stack.ended(run, "failed")
    assert "no step of the flow reads the decision" in run["error"]
    assert run["steps"]["pay"]["status"] == "pending"


def test_an_approval_shows_the_outputs_of_the_steps_before_it(stack):
    steps = mapper("sum", {"eur": 5}), piece("ask", "approval", "wait_for_approval"), mapper("pay")
    run = stack.start(publish(stack, flow(*steps)))
    values = ok(stack.api.get(f"/gates/{stack.gates(run)[0]['gateId']}"))["values"]
    assert values["sum"]["output"] == {"eur": 5} and "pay" not in values
    stack.cancel(run)


def test_a_flow_that_reads_the_decision_goes_on_after_a_disapproval(stack):
    run = stack.start(
        publish(stack, flow(piece("ask", "approval", "wait_for_approval"), mapper("m", {"v": "{{ask.output}}"})))
    )
    ok(stack.decide(stack.gates(run)[0], "rejected"))
    assert outputs(stack.ended(run))["m"] == {"v": {"approved": False}}


def test_the_ai_piece_asks_the_agent_that_is_named_as_its_provider(stack):
    def ai(name, action, **input):
        return piece(name, "ai", action, {"provider": "house", "model": "any", **input})

    turns = iter(["Hello Ada.", "Ada.", '{"category": "spam"}'])
    with ModelServer(lambda call: next(turns)) as models:
        models.agent(stack, "house")
        chat = [
            ai(name, "askAi", prompt=text, conversationKey="c") for name, text in (("a", "I am Ada"), ("b", "Who?"))
        ]
        run = run_flow(stack, *chat, ai("c", "classifyText", text="Buy now", categories=["spam", "ham"]))
    assert outputs(run) == {"a": "Hello Ada.", "b": "Ada.", "c": "spam"}
    assert b"I am Ada" in models.requests[1].body


def test_a_piece_from_npm_signs_in_with_the_flows_connection(stack):
    with MockServer(Blog()) as blog:
        auth = "{{connections['" + connect_wordpress(stack, blog.url) + "']}}"

        def post(action):
            input = {"auth": auth, "title": "{{trigger.output.n}}", "content": "Text"}
            return piece("post", "wordpress", action, input, version="~0.7.0")

        run = run_flow(stack, post("create_post"), mapper("m", {"id": "{{post.output.body.id}}"}), input={"n": 7})
        wrong = run_flow(stack, request("first", f"{blog.url}/first"), post("create_pots"), status="failed")
    assert ([post["title"] for post in blog.answer.posts], outputs(run)["m"]) == ([{"rendered": "7"}], {"id": 1})
    assert "/first" not in [got.path for got in blog.requests]
    assert "step 'post' cannot run" in wrong["error"]


def test_retry_on_failure_tries_even_a_refused_request_again(stack):
    statuses = iter([404, 200])
    with MockServer(lambda got: Reply({}, next(statuses))) as server:
        run = run_flow(stack, piece("r", "http", "send_request", {"method": "GET", "url": server.url}, retry=True))
    assert outputs(run)["r"]["status"] == 200


def test_a_dry_run_of_a_flow_computes_what_it_can_and_sends_nothing(stack):
    with MockServer() as server:
        each = loop("l", "{{[1, 2]}}", request("post", server.url, "POST"))
        steps = mapper("m"), each, piece("ask", "approval", "wait_for_approval"), router("r", ("{{ask}}", mapper("x")))
        run = stack.ended(stack.start(publish(stack, flow(*steps)), dryRun=True))
    assert (run["state"]["m"], server.requests) == ({"output": {"ran": "m"}}, [])
    assert "Would run activepieces.action" in stack.logs(run)
