from pathlib import Path

from support.agents import CodingAgent
from support.repos import git
from support.stack import ok
from support.waiting import wait_for

EXAMPLES = Path(__file__).parents[3] / "examples"


def publish(stack, name):
    return ok(stack.api.post("/templates?publish=true", content=(EXAMPLES / name).read_bytes()))["id"]


def start_fix(stack, repo, folder, *tries):
    agent = CodingAgent(stack, folder, *([["write", "notes.txt", text]] for text in tries))
    record = ok(stack.api.get(f"/agents/{agent.id}"))
    ok(stack.api.put("/agents/coder", json={name: record[name] for name in ("command", "writablePaths")}))
    ticket = {"ticket_id": "7", "ticket_title": "Say it's right", "ticket_body": "In the notes."}
    test = "grep right notes.txt || { echo 'not right yet'; exit 1; }"
    return agent, stack.start(publish(stack, "fix.yaml"), {"repo": str(repo), "test": test, **ticket})


def test_the_fix_is_tried_until_its_tests_pass_and_can_be_sent_back(own, repo, tmp_path):
    agent, run = start_fix(own, repo, tmp_path, "wrong", "right", "right, please")
    [first] = own.gates(run)
    _, change = ok(own.api.get(f"/gates/{first['gateId']}"))["show"]
    assert change["kind"] == "diff" and "+right" in change["value"]
    assert "not right yet" in agent.prompts[1]["text"]
    ok(own.decide(first, "returned", reason="Be polite."))
    second = wait_for(lambda: next((one for one in own.gates(run) if one["gateId"] != first["gateId"]), None))
    assert "Be polite." in agent.prompts[2]["text"]
    ok(own.decide(second))
    branch = own.ended(run)["state"]["branch"]
    assert git(repo, "show", f"{branch}:notes.txt") == "right, please"
    assert git(repo, "log", "-1", "--format=%s", branch) == "Say it's right (7)"


def test_the_fix_gets_three_tries_and_no_more(own, repo, tmp_path):
    agent, run = start_fix(own, repo, tmp_path, "a", "b", "c", "right")
    assert own.ended(run, "failed")["steps"]["review"]["status"] == "pending"
    assert len(agent.prompts) == 3


def test_a_message_is_sorted(own, model):
    model.script = [{"kind": "question"}]
    run = own.start(publish(own, "classify.yaml"), {"agent": model.agent(own, nativeOutput=True)})
    assert own.ended(run)["state"]["team"] == "support"
    assert model.calls[0].json["response_format"]["type"] == "json_schema"
