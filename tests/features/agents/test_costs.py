import json

import pytest

from support.servers.model_server import Say, ask
from support.stack import ok
from support.steps import each, fail, for_each, put, step

SHORT = {"maxOutputTokens": 20}
ON_CROSSING = [{"type": "event", "event": "BudgetThresholdCrossed"}]


def crossings(own):
    return [own.ended(run)["input"] for run in reversed(own.items("/runs", templateId="alert"))]


def test_cost_rolls_up_through_rounds_items_and_child_runs(own, model):
    agent = model.agent(own)
    child = own.publish(ask("inner", agent, repeat={"max": 2, "until": "{{ round == 2 }}"}), id="child")
    calling = step("call.it", "flow.callPipeline", {"templateId": child})
    run = own.run(each("loop", [1, 2], ask("own", agent), calling), put("free", 1), id="parent")
    assert (run["costUsd"], run["tokens"]) == (0.06, 720)
    tree = own.tree(run)
    assert [(node["path"], node["costUsd"]) for node in tree[:7]] == [
        ("loop", 0.06),
        ("loop[0]", 0.03),
        ("loop[0].own", 0.01),
        ("loop[0].call.it", 0.02),
        ("inner", 0.02),
        ("inner#1", 0.01),
        ("inner#2", 0.01),
    ]
    assert (tree[-1]["costUsd"], tree[-1]["tokens"]) == (0, 0)
    assert [listed["costUsd"] for listed in own.items("/runs")] == [0.02, 0.02, 0.06]
    totals = own.items("/costs", by=["template", "model"])
    assert [(row["templateId"], row["model"], row["costUsd"]) for row in totals] == [
        ("child", "openai-chat:stand-in", 0.04),
        ("parent", "openai-chat:stand-in", 0.02),
    ]


def test_a_list_price_is_used_and_an_unknown_one_is_never_zero(own, model):
    model.script = [Say("Hi", tokens=(1000, 100))]
    assert own.run(ask("a", model.agent(own, model="openai-chat:gpt-4o-mini", price=None)))["costUsd"] == 0.00021
    run = own.run(ask("a", model.agent(own)), ask("b", model.agent(own, price=None)))
    assert (run["costUsd"], run["tokens"]) == (None, 2200)
    assert [node["costUsd"] for node in own.tree(run)] == [0.08, None]
    [day] = own.items("/costs")
    assert (day["costUsd"], day["knownCostUsd"], day["unpricedCalls"]) == (None, 0.08021, 1)


@pytest.mark.parametrize(("price", "tokens", "calls"), [({"price": None}, (1, 1), 0), ({}, None, 1)])
def test_a_budget_that_cannot_be_kept_is_refused(stack, model, price, tokens, calls):
    model.script = [Say("Hi", tokens=tokens)]
    asking, named = ask("a", "{{ agent }}", continueOnFail=True), {"agent": model.agent(stack, **price)}
    run = stack.run(asking, input=named, budgetUsd=5, status="failed")
    assert "cannot be kept" in run["error"]
    assert len(model.calls) == calls


def test_a_budget_with_an_unpriced_model_that_is_named_outright_refuses_the_start(stack, model):
    def start(asking):
        template = stack.publish(fail("first"), each("loop", [1], asking), budgetUsd=5)
        return stack.api.post(f"/templates/{template}/runs")

    def bare(name):
        return step("a", "conversation.promptAgent", {"model": name, "prompt": "Hi"})

    for unpriced in (ask("a", model.agent(stack, price=None)), bare("anthropic:home-made")):
        refused = start(unpriced)
        assert (refused.status_code, "cannot be kept, since in step 'a'" in refused.text) == (422, True)
    listed = model.agent(stack, model="openai-chat:gpt-4o-mini", price=None)
    for priced in (ask("a", model.agent(stack)), ask("a", listed), bare("anthropic:claude-sonnet-4-5")):
        ok(start(priced))


def test_a_budget_holds_across_branches_and_children_whatever_they_tolerate(own, model):
    own.publish(put("a", 1), id="alert", triggers=ON_CROSSING)
    tolerant = {"continueOnFail": True, "retryPolicy": {"maxAttempts": 3, "initialDelayMs": 0}}
    spending = for_each(list(range(20)), ask("spend", model.agent(own, **SHORT)), concurrency=1, **tolerant)
    calling = step("call", "flow.callPipeline", {"templateId": own.publish(spending)}, after=[], **tolerant)
    run = own.run(spending, calling, budgetUsd=0.1, status="failed")
    assert "the budget of $0.10 is spent" in run["error"]
    assert len(model.calls) == 10
    [event] = crossings(own)
    assert (event["scope_id"], event["budget_cents"], event["is_hard_stop"]) == (run["id"], 10, True)


def test_a_retry_counts_on_from_what_is_spent(stack, model):
    agent = model.agent(stack, **SHORT)
    run = stack.run(*(ask(name, agent) for name in "abcde"), budgetUsd=0.02, status="failed")
    run = stack.ended(ok(stack.retry(run)), "failed")
    assert (len(model.calls), run["costUsd"]) == (2, 0)
    run = stack.ended(ok(stack.retry(run, budgetUsd=0.03)), "failed")
    assert (len(model.calls), run["costUsd"]) == (3, 0.01)
    assert stack.ended(ok(stack.retry(run, budgetUsd=1)))["costUsd"] == 0.02


def test_a_monthly_budget_warns_and_then_stops_every_run(own, model):
    own.publish(put("a", 1), id="alert", triggers=ON_CROSSING)
    agent = model.agent(own, **SHORT)
    ok(own.api.put("/budget", json={"monthlyUsd": 0.05}))
    own.run(*(ask(name, agent) for name in "abcd"))
    run = own.run(ask("a", agent), ask("b", agent), status="failed")
    assert "monthly budget of $0.05 is spent" in run["error"]
    assert [(event["spent_cents"], event["is_hard_stop"]) for event in crossings(own)] == [(4, False), (5, True)]
    assert ok(own.api.put("/budget", json={"monthlyUsd": None}))["spentUsd"] == 0.05
    own.ended(ok(own.retry(run)))


def test_a_users_body_reports_cost_and_is_held_to_the_budget(stack):
    paying = step("pay", "test.python", {"expression": "context.report_cost(0.1, input_tokens=5, model='ocr')"})
    run = stack.run(for_each([1, 2, 3], paying))
    assert (run["costUsd"], run["tokens"]) == (0.3, 15)
    run = stack.run(for_each(list(range(9)), paying, concurrency=1), budgetUsd=0.2, status="failed")
    assert run["costUsd"] == 0.3
    negative = step("pay", "test.python", {"expression": "context.report_cost(-1)"})
    assert "from 0" in stack.run(negative, status="failed")["error"]


def test_the_command_line_manages_agents_and_shows_costs(stack, model, repo, tmp_path):
    file = tmp_path / "agent.yaml"
    file.write_bytes(b"\xef\xbb\xbfmodel: openai-chat:typed\r\ninstructions: Be brief.\r\n")
    stack.cli("agents", "set", "typed", "--file", file)
    stack.cli("agents", "set", "typed", "--base-url", model.base_url, "--price", "60", "200")
    stack.run(ask("a", "typed"))
    assert model.calls[0].instructions == "Be brief."
    assert ["typed", "1", "120", "$0.0100"] in map(str.split, stack.cli("costs", "--by", "agent").stdout.splitlines())
    assert "provider:name" in stack.cli("agents", "set", "typed", "--model", "gpt", status=2).stderr
    assert json.loads(stack.cli("repos", "add", "typed", "--path", repo, "--json").stdout)["localPath"] == str(repo)
