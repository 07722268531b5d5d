"""`stepwell agents set`, `list` and `check`"""

import json

from support.servers.model_server import Say
from support.stack import ok

WORK = [
    ("read_file", {"path": "word.txt"}),
    ("write_file", {"path": "status.txt", "content": "state: mended\n"}),
    ("run_command", {"command": "sh check.sh"}),
]


def doing(tools):
    return lambda asked: " ".join(["All three worked.", *asked.tool_results]) if asked.turn > 1 else Say(tools=tools)


def test_a_check_goes_by_effects_and_not_by_the_agents_word(stack, model):
    def check(calls, **fields):
        model.script = doing(calls)
        return ok(stack.api.post(f"/agents/{model.agent(stack, **fields)}/check?wait=150"))

    passed = check(WORK)
    assert passed["state"]["check"] == {"read": "ok", "edit": "ok", "run": "ok"} and passed["costUsd"] == 0.02
    assert check(WORK[:2], tools=["read", "edit"])["state"]["check"]["run"].startswith("not tried")
    model.script = doing(WORK[:1])
    said = stack.cli("agents", "check", model.agent(stack), status=1).stderr
    assert "read: ok\nedit: failed: it did not change status.txt\nrun: failed" in said and "--verbose" in said
    assert "at most $1" in said
    tight = ok(stack.api.post(f"/agents/{model.agent(stack)}/check?wait=150", json={"budgetUsd": 0.001}))
    assert "budget" in tight["error"] and not tight["costUsd"]
    assert stack.api.post("/agents/nobody/check").status_code == 404


def test_an_agent_that_changes_its_kind_keeps_only_what_fits(stack):
    def changed(*options, **record):
        ok(stack.api.put("/agents/changing", json=record))
        done = stack.cli("agents", "set", "changing", *options, "--json")
        return json.loads(done.stdout), done.stderr

    local = {"model": "openai-chat:qwen3", "baseUrl": "http://127.0.0.1:9", "fallbackModels": ["openai:gpt-5"]}
    agent, said = changed("--preset", "Claude-Code", tools=["read", "search", "edit"], instructions="Be neat.", **local)
    assert (agent["preset"], agent["tools"][-1], agent["instructions"]) == ("claude-code", "run", "Be neat.")
    assert not any(agent[name] for name in local) and "Cleared model, baseUrl" in said and "Added run" in said
    assert ["changing", "claude-code", "(its", "own)", "read,search,edit,run", "Be", "neat."] in [
        line.split() for line in stack.cli("agents", "list").stdout.splitlines()
    ]

    keys = {"GEMINI_API_KEY": "GEMINI", "NPM_TOKEN": "NPM"}
    options = "--preset", "gemini", "--allow-hosts", "defaults, example.com", "--allow-hosts", "localhost:5432"
    agent, _ = changed(*options, command=["gemini", "--acp"], secretEnv=keys, tools=["read", "edit"])
    assert (agent["command"], agent["apiKeySecret"], agent["secretEnv"]) == (None, "GEMINI", {"NPM_TOKEN": "NPM"})
    assert (agent["tools"], agent["allowHosts"]) == (["read", "edit"], ["defaults", "example.com", "localhost:5432"])

    options = "--preset", "none", "--fallback-models", "openai:gpt-5", "--tools", "read", "--instructions", ""
    agent, _ = changed(*options, preset="gemini", model="google:gemini-2.5-pro", secretEnv=keys, instructions="Hi.")
    assert (agent["preset"], agent["secretEnv"], agent["instructions"]) == (None, {}, None)
    assert (agent["model"], agent["fallbackModels"]) == ("google:gemini-2.5-pro", ["openai:gpt-5"])
    assert "claude-code, codex" in stack.cli("agents", "set", "changing", "--preset", "claude", status=2).stderr
