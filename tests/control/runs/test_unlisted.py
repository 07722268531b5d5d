"""What the run of a file or a draft shares with the published pipeline of the same id."""

import json
import random

import pytest

from support import flows
from support.stack import ok
from support.steps import gate, put, script, step
from support.workspaces import new_workspace


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def count(scope="FLOW"):
    return step("n", "test.count", {"key": "n", "scope": scope}, outputKey="n")


def call(template):
    return step("child", "flow.callPipeline", {"templateId": template}, outputKey="child")


def counted(stack, template, **request):
    return stack.ended(stack.start(template, **request))["state"]["n"]


@pytest.mark.parametrize("scope", ["FLOW", "COLLECTION"])
def test_a_file_goes_on_from_the_published_value_and_never_moves_it(inside, scope):
    inside.publish(count(scope), id="rows")
    assert counted(inside, "rows") == 1
    same, edited = inside.unlisted("rows", count(scope)), inside.unlisted("rows", put("new", 1), count(scope))
    assert [counted(inside, "rows", digest=digest) for digest in (same, same, edited)] == [2, 3, 4]
    assert counted(inside, "rows") == 2
    assert counted(inside, "rows", digest=same) == 5


def test_a_test_run_of_a_draft_leaves_the_published_value(inside):
    inside.publish(count(), id="rows")
    draft = ok(inside.api.post("/templates", content=json.dumps({"id": "rows", "steps": [put("new", 1), count()]})))
    assert [counted(inside, "rows", digest=draft["digest"]), counted(inside, "rows")] == [1, 1]


def test_the_children_and_retries_of_a_file_leave_the_published_value(inside, tmp_path):
    inside.publish(count(), id="rows")
    inside.publish(call("rows"), id="middle")
    digest = inside.unlisted("rows", script("ready", f"test -e {tmp_path}/ready"), count(), call("middle"))
    failed = inside.ended(inside.start("rows", digest=digest), "failed")
    (tmp_path / "ready").touch()
    state = inside.ended(ok(inside.retry(failed)))["state"]
    assert (state["n"], state["child"]["child"]["n"]) == (1, 2)
    assert inside.ended(inside.start("middle"))["state"]["child"]["n"] == 1
    assert counted(inside, "rows") == 2


def test_any_order_of_writes_and_removals_keeps_the_two_apart(inside):
    def store(name, action, **props):
        settings = {"piece": "store", "version": "0.6.20", "action": action, "props": {"key": "k", **props}}
        only = {} if name == "before" else {"after": ["before"], "when": f"{{{{ do == '{name}' }}}}"}
        return step(name, "activepieces.piece", settings, outputKey=name, **only)

    steps = store("before", "get"), store("put", "put", value="{{ value }}"), store("remove", "remove_value")
    inputs = [{"key": "do"}, {"key": "value"}]
    inside.publish(*steps, id="rows", inputs=inputs)
    digest = inside.unlisted("rows", *steps, inputs=inputs)
    held, chance = {}, random.Random(14)
    moves = [(None, "put"), (digest, "remove"), (digest, "get"), (None, "get")]
    moves += [(chance.choice([None, digest]), chance.choice(["put", "remove", "get"])) for _ in range(12)]
    for number, (who, do) in enumerate(moves):
        run = inside.ended(inside.start("rows", {"do": do, "value": f"v{number}"}, digest=who))
        assert run["state"]["before"] == held.get(who, held.get(None)), moves[: number + 1]
        if do != "get":
            held[who] = f"v{number}" if do == "put" else None


def test_a_files_dedupe_key_does_not_use_up_the_published_pipelines(inside):
    inside.publish(put("x", 1), id="daily")
    digest = inside.unlisted("daily", put("x", 2))
    ids = [inside.start("daily", digest=one, dedupeKey="monday")["id"] for one in (digest, None, digest, None)]
    assert ids[0] != ids[1]
    assert ids[:2] == ids[2:]


def test_a_file_waits_in_the_published_pipelines_queue(inside):
    published = inside.start(inside.publish(gate(), id="deploy", maxParallelRuns=1))
    [waiting] = inside.gates(published)
    file = inside.start("deploy", digest=inside.unlisted("deploy", put("x", 1), maxParallelRuns=1))
    ok(inside.decide(waiting))
    assert inside.ended(file)["startedAt"] >= inside.ended(published)["finishedAt"]


def test_a_flow_that_a_file_starts_and_does_not_wait_for_leaves_the_published_value(inside):
    append = flows.piece("mark", "store", "append", {"key": "k", "value": "x", "store_scope": "FLOW"})
    child = flows.publish(inside, flows.flow(append, start=flows.trigger("subflows", "callableFlow")))
    begin = flows.piece("begin", "subflows", "callFlow", {"flowId": child, "waitForResponse": False})
    file = ok(inside.api.post("/templates?unlisted=true", content=json.dumps(flows.flow(begin))))
    run = inside.ended(inside.start(file["id"], digest=file["digest"]))
    started = inside.ended({"id": flows.outputs(run)["begin"]["runId"]})
    assert [flows.outputs(one)["mark"] for one in (started, inside.ended(inside.start(child)))] == ["x", "x"]
