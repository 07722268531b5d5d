"""Any program that speaks the protocol, played by a scripted one. The presets are in test_conformance.py."""

import json
from pathlib import Path

from support.agents import CodingAgent, space
from support.repos import commit
from support.servers.mock_server import MockServer, Reply
from support.servers.model_server import CALL_USD, PRICE, ask
from support.workspaces import set_secret

REQUESTS = [
    ["borrow", "notes.txt"],
    ["ask", "read", "notes.txt"],
    ["ask", "read", "up/private.txt"],
    ["ask", "edit", ".git"],
    ["ask", "edit", "notes.txt"],
    ["ask", "execute", "."],
]


def results(run, name="work"):
    return [str(result).partition("_")[0] for result in json.loads(run["state"][name])]


def test_in_the_sandbox_the_mount_decides_and_not_what_it_asks_or_reports(stack, repo, tmp_path):
    actions = [["tool", "execute", "git log", "completed"], *REQUESTS, ["open", "made.txt", "w"]]
    agent = CodingAgent(stack, tmp_path, actions, [*actions, ["environment"]], price=PRICE, instructions="Be neat.")
    reader = CodingAgent(stack, tmp_path, actions, tools=["read", "search"])
    commit(repo, {"AGENTS.md": "Use tabs.\n"})
    assert results(stack.run(space(repo), ask("work", agent.id))) == ["refused", *["allow"] * 5, "False"]
    chat = stack.run(space(repo, mode="chat"), ask("look", reader.id), ask("work", agent.id))
    assert results(chat, "look") == ["refused", "allow", "allow", *["reject"] * 3, "False"]
    *_, made, environment = json.loads(chat["state"]["work"])
    assert made and Path(chat["state"]["repo_local_path"], "made.txt").exists()
    assert not [name for name in environment if name.startswith("STEPWELL_")]
    told = agent.prompts[0]["text"]
    assert told.startswith("Be neat.") and [told.count(words) for words in ("Be neat.", "Use tabs.")] == [1, 1]


def test_with_the_sandbox_off_requests_are_answered_from_the_mode(stack, repo, tmp_path):
    unasked = [["tool", "execute", "make", "completed"], ["say", "Done."]]
    agent = CodingAgent(stack, tmp_path, REQUESTS, REQUESTS, unasked, sandbox=False)
    in_any_mode = ["refused", "allow", "reject", "reject"]
    assert results(stack.run(space(repo), ask("work", agent.id))) == [*in_any_mode, "reject", "reject"]
    assert results(stack.run(space(repo, mode="chat"), ask("work", agent.id))) == [*in_any_mode, "allow", "allow"]
    assert "'make' where it may not write" in stack.run(space(repo), ask("a", agent.id), status="failed")["error"]


def test_it_is_asked_again_on_a_miss_and_its_own_cost_counts(stack, tmp_path):
    first = [["say", "Let me look."], ["tool", "read", "Look around", "completed"], ["say", "Seven."], ["cost", 0.25]]
    agent = CodingAgent(stack, tmp_path, first, [["say", "7"], ["cost", 0.75]])
    run = stack.run(ask("count", agent.id, outputSchema={"type": "integer"}))
    assert (run["state"], run["costUsd"], run["tokens"]) == ({"count": 7}, 0.75, 240)
    assert "Let me look.\nTool: Look around\nSeven." in stack.logs(run)


def test_the_usage_in_its_answer_is_priced_and_a_budget_refuses_it(stack, tmp_path):
    usage = {"totalTokens": 120, "inputTokens": 100, "outputTokens": 20}
    agent = CodingAgent(stack, tmp_path, [["say", "Done."], ["usage", usage]], price=PRICE)
    run = stack.run(ask("work", agent.id))
    assert (run["costUsd"], run["tokens"]) == (CALL_USD, 120)
    refused = stack.api.post(f"/templates/{stack.publish(ask('work', agent.id), budgetUsd=1)}/runs")
    assert "can spend past it" in refused.text and len(agent.prompts) == 1


def test_with_a_model_it_finds_the_gateway_in_the_usual_variables(own, model, tmp_path):
    set_secret(own, "KEY", "the-providers-key")
    through = {"model": "openai-chat:stand-in", "baseUrl": model.base_url, "apiKeySecret": "KEY", "price": PRICE}
    actions = [["call_model"], ["cost", 5], ["environment"]]
    agent = CodingAgent(own, tmp_path, actions, env={"OPENAI_BASE_URL": "http://127.0.0.1:9"}, **through)
    run = own.run(ask("work", agent.id), budgetUsd=1)
    answer, environment = json.loads(run["state"]["work"])
    assert (answer, model.calls[0].key, run["costUsd"]) == ("Done.", "the-providers-key", CALL_USD)
    assert environment["OPENAI_API_KEY"].startswith("stepwell-") and "sets OPENAI_BASE_URL" in own.logs(run)


def test_an_mcp_servers_token_stays_outside_and_a_review_calls_only_its_read_only_tools(own, repo, tmp_path):
    set_secret(own, "TOKEN", "the-servers-token")
    with MockServer(Reply({"result": {"isError": False}})) as server:
        far = {"url": f"{server.url}/mcp", "tokenSecret": "TOKEN", "readOnlyTools": ["peek"]}
        servers = {"far": far, "near": {"command": ["true"], "readOnlyTools": ["peek"]}}
        agent = CodingAgent(own, tmp_path, [["mcp", "peek"], ["mcp", "poke"]], mcpServers=servers)
        run = own.run(space(repo), ask("work", agent.id))
    assert json.loads(run["state"]["work"]) == [[[], False], [[], True]] and "near is left out" in own.logs(run)
    [passed] = server.requests
    assert (passed.path, passed.headers["Authorization"]) == ("/mcp", "Bearer the-servers-token")


def test_a_later_step_goes_on_in_its_session_or_is_told_what_was_done(stack, tmp_path):
    turns = [[["say", word], ["cost", total]] for word, total in (("Red.", 1), ("Green.", 3), ("Blue.", 0.5))]
    steps = [("a", "One?"), ("b", "Two?"), ("c", "Three?")]
    agents = keeps, forgets = [CodingAgent(stack, tmp_path, *turns, instructions="Be neat.") for _ in range(2)]
    forgets.forget()
    kept, lost = (stack.run(*(ask(it, one.id, text, {"session": "continue"}) for it, text in steps)) for one in agents)
    assert [(told["loaded"], told["text"]) for told in keeps.prompts[1:]] == [(True, "Two?"), (True, "Three?")]
    # The second total has the first in it, and the third is counted from nothing.
    assert (kept["costUsd"], lost["costUsd"]) == (3.5, 4.5)
    assert all(
        words in forgets.prompts[2]["text"] for words in ("Be neat.", "One?", "Red.", "Two?", "Green.", "Three?")
    )
    assert "could not be loaded" in stack.logs(lost)


def test_commands_at_the_same_time_are_told_apart_in_the_log(stack, tmp_path):
    def update(call, **fields):
        return ["update", {"sessionUpdate": "tool_call_update", "toolCallId": call, **fields}]

    def shows(text):
        return [{"type": "content", "content": {"type": "text", "text": text}}]

    actions = [
        update("a", kind="execute", title="Terminal", rawInput={}),
        update("a", rawInput={"command": ["make", "a"]}),
        update("b", kind="execute", title="make b", status="in_progress", content=shows("b1\n")),
        update("a", _meta={"terminal_output_delta": {"data": "a1\n"}}),
        update("b", status="completed", content=shows("b1\nb2"), rawOutput={"exit_code": 2}),
        ["update", {"sessionUpdate": "notice", "severity": "warning", "title": "Mind the gap"}],
        ["update", {"sessionUpdate": "not_invented_yet"}],
        ["say", "Done."],
    ]
    run = stack.run(ask("work", CodingAgent(stack, tmp_path, actions).id))
    shown = "$ make a\n$ make b\nb1\nFrom make a:\na1\nFrom make b:\nb2\nExit code 2\nFrom the agent's program: Mind"
    assert shown in stack.logs(run) and run["state"]["work"] == "Done."


def test_one_that_crashes_hangs_or_is_missing_fails_the_step(stack, tmp_path):
    agent = CodingAgent(stack, tmp_path, [["crash"]], [["hang"]], toolTimeout="500ms", stallTimeout="500ms")
    crashed = stack.run(ask("a", agent.id), status="failed")
    assert "exited with code 3\nout of cheese" in crashed["error"] and crashed["costUsd"] is None
    assert "no sign of life for 1 s" in stack.run(ask("a", agent.id), status="failed")["error"]
    assert not agent.is_running
    stack.api.put(f"/agents/{agent.id}", json={"command": ["no-such-coding-agent"]})
    assert "cannot start no-such-coding-agent" in stack.run(ask("a", agent.id), status="failed")["error"]
