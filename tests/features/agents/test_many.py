from support.servers.model_server import ask, call, in_turn, refusal
from support.stack import ok
from support.steps import for_each, step


def test_both_kinds_of_for_each_run_an_agent_for_each_item(stack, model):
    model.script = lambda asked: {"said": asked.prompt}
    agent, each = model.agent(stack), {"type": "object", "required": ["said"]}
    settings = {
        "agentId": agent,
        "prompt": "{{ word }} {{ name }} {{ index }}",
        "iterableKey": "names",
        "itemKey": "name",
    }
    run = stack.run(
        step("body", "flow.forEach", settings, outputKey="body", outputSchema={"type": "array", "items": each}),
        for_each("{{ names }}", ask("kind", agent, "{{ word }} {{ item }} {{ index }}", outputSchema=each)),
        step("none", "flow.forEach", {**settings, "iterableKey": "absent"}, outputKey="empty"),
        input={"names": ["Ada", "{{ word }}", "Ada"], "word": "Hi"},
    )
    said = [{"said": "Hi Ada 0"}, {"said": "Hi {{ word }} 1"}, {"said": "Hi Ada 2"}]
    assert run["state"] == {"body": said, "kind": said, "empty": []}
    assert (len(model.calls), run["costUsd"]) == (6, 0.06)


def team_of(stack, model, *names, **fields):
    members = [model.agent(stack, name, instructions=name, description=f"Knows {name}.") for name in names]
    ok(stack.api.put("/teams/crew", json={"members": members, **fields}))


def test_a_failed_member_fails_the_team_and_a_retry_asks_only_that_one(own, model):
    team_of(own, model, "ann", "bob", "cy")
    refusals = iter([refusal(400, "Not now.")])
    model.script = lambda asked: next(refusals, "bob") if asked.instructions == "bob" else asked.instructions
    run = own.run(step("all", "team.dispatch", {"teamId": "crew", "prompt": "Who?"}, outputKey="who"), status="failed")
    assert "bob: " in run["error"] and "Not now" in run["error"]
    assert own.ended(ok(own.retry(run)))["state"] == {"who": ["ann", "bob", "cy"]}
    assert sorted(asked.instructions for asked in model.calls) == ["ann", "bob", "bob", "cy"]
    assert own.api.delete("/agents/bob").status_code == 409


def test_a_manager_alone_gets_the_prompt_and_may_ask_the_others(own, model):
    team_of(own, model, "ann", "bob", leader="bob")
    leading = in_turn(call("ask_member", member="ann", prompt="Count."), lambda asked: f"Ann: {asked.tool_results[0]}")
    model.script = lambda asked: leading if asked.instructions == "bob" else "three"
    settings = {"teamId": "crew", "prompt": "How many?", "dispatchMode": "manager"}
    run = own.run(step("lead", "team.dispatch", settings, outputKey="answer"))
    assert (run["state"], run["costUsd"]) == ({"answer": "Ann: three"}, 0.03)
    assert [asked.prompt for asked in model.calls] == ["How many?", "Count.", "How many?"]
    assert "Knows ann." in str(model.calls[0].json["tools"])
