import json
from pathlib import Path

import psutil

from support.agents import CodingAgent, space
from support.servers.model_server import CALL_USD, PRICE, ask
from support.waiting import wait_for

ACTIONS = [
    ["read", "notes.txt"],
    ["ask", "read", "notes.txt"],
    ["read", "link"],
    ["ask", "read", "up/private.txt"],
    ["ask", "edit", ".git"],
    ["write", "made.txt", "made"],
    ["ask", "edit", "notes.txt"],
    ["ask", "execute", "."],
]
IN_ANY_MODE = ["plain words\n", "allow_once", "refused", "reject_once", "reject_once"]


def test_requests_are_answered_from_the_mode(stack, repo, tmp_path):
    agent = CodingAgent(stack, tmp_path, ACTIONS, [*ACTIONS, ["environment"]], price=PRICE, instructions="Be neat.")
    review = stack.run(space(repo), ask("work", agent.id))
    assert json.loads(review["state"]["work"]) == [*IN_ANY_MODE, "refused", "reject_once", "reject_once"]
    assert not Path(review["state"]["repo_local_path"], "made.txt").exists()
    chat = stack.run(space(repo, mode="chat"), ask("work", agent.id))
    *results, environment = json.loads(chat["state"]["work"])
    assert results == [*IN_ANY_MODE, "written", "allow_once", "allow_once"]
    assert Path(chat["state"]["repo_local_path"], "made.txt").read_text() == "made"
    assert not [name for name in environment if name.startswith("STEPWELL_")]
    assert (chat["costUsd"], chat["tokens"]) == (CALL_USD, 120)
    assert agent.prompts[0]["text"].startswith("Be neat.")


def test_it_is_asked_again_on_a_miss_and_its_own_cost_counts(stack, tmp_path):
    first = [["say", "Let me look."], ["tool", "read", "Look", "completed"], ["say", "Seven."], ["cost", 0.25]]
    agent = CodingAgent(stack, tmp_path, first, [["say", "7"], ["cost", 0.75]])
    run = stack.run(ask("count", agent.id, outputSchema={"type": "integer"}))
    assert (run["state"], run["costUsd"], run["tokens"]) == ({"count": 7}, 0.75, 240)
    assert "Let me look.\nTool: Look\nSeven." in stack.logs(run)


def test_a_spent_budget_stops_it_in_the_middle_of_its_work(stack, tmp_path):
    agent = CodingAgent(stack, tmp_path, [["cost", 2], ["hang"]], reportsCost=True)
    run = stack.run(ask("work", agent.id, continueOnFail=True), budgetUsd=1, status="failed")
    assert "budget of $1.00 is spent" in run["error"] and run["costUsd"] == 2
    wait_for(lambda: not psutil.pid_exists(agent.prompts[0]["pid"]))


def test_one_that_crashes_is_missing_or_ignores_the_mode_fails_the_step(stack, repo, tmp_path):
    agent = CodingAgent(stack, tmp_path, [["crash"]], [["tool", "execute", "make", "completed"], ["say", "Done."]])
    crashed = stack.run(ask("a", agent.id), status="failed")
    assert "exited with code 3\nout of cheese" in crashed["error"] and crashed["costUsd"] is None
    assert "'make' in a read-only space" in stack.run(space(repo), ask("a", agent.id), status="failed")["error"]
    stack.api.put(f"/agents/{agent.id}", json={"command": ["no-such-coding-agent"]})
    assert "cannot start no-such-coding-agent" in stack.run(ask("a", agent.id), status="failed")["error"]
