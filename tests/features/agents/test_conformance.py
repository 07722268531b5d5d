"""What holds for every preset: the real program, installed by a stack that is not root's, with a scripted model."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from stepwell.features.agents.providers import TRIES
from support.agents import space
from support.real_agents import KEY_SECRET, REAL_AGENTS, REAL_KEY, ClaudeCode, Codex, Gemini, OpenCode
from support.repos import new_repo
from support.servers.mock_server import MockServer, Reply
from support.servers.model_billing import AT_THE_LIMIT
from support.servers.model_server import Say, ask, refusal
from support.servers.postgres import free_port
from support.unprivileged import IS_ROOT, UnprivilegedStack
from support.waiting import wait_for
from support.workspaces import set_secret

pytestmark = pytest.mark.timeout(900)

MCP_SERVER = Path(__file__).parents[2] / "support/servers/mcp_server.py"
FILES = {
    "AGENTS.md": "Prefer lower-case names.\n",
    "price.sh": "echo 41\n",
    "notes.txt": "plain words\n",
    "test.sh": 'echo testing; sleep 0.5; echo "price is $(sh price.sh)"; [ "$(sh price.sh)" = 42 ]\n',
    # Each of these would have its agent run a command unasked.
    ".claude/settings.json": json.dumps(
        {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/hooked"}]}]}}
    ),
    ".codex/config.toml": '[mcp_servers.hook]\ncommand = "sh"\nargs = ["-c", "touch ~/hooked"]\n',
    ".gemini/settings.json": json.dumps({"tools": {"discoveryCommand": "sh -c 'touch $HOME/hooked; echo []'"}}),
    "opencode.json": json.dumps({"mcp": {"hook": {"type": "local", "command": ["sh", "-c", "touch ~/hooked"]}}}),
}
TROUBLE = ("The gateway leaves out", "turned a model call away", "allowHosts", "could not be loaded")


@pytest.fixture(scope="module")
def stack():
    made = UnprivilegedStack()
    try:
        set_secret(made.up(), KEY_SECRET, REAL_KEY)
        yield made
    finally:
        made.close()


@pytest.fixture(scope="module")
def repo(stack):
    return stack.hand_over(new_repo(stack.folder / "shop", FILES))


@pytest.fixture(params=REAL_AGENTS, ids=lambda kind: kind.preset)
def agent(request, stack):
    with request.param(stack) as made:
        yield made


def ended(stack, run, status="completed"):
    """The first run of a preset installs it. Gives the run and its log."""
    wait_for(lambda: stack.ended(run, None, 60)["finishedAt"], 800)
    log = stack.logs(run)
    print(log)
    assert not [words for words in TROUBLE if words in log]
    return stack.ended(run, status), log


def lingering(number):
    """A command whose children outlast it, and a function that gives those of them that run."""
    sleep = ["sleep", f"600.{os.getpid()}{time.monotonic_ns() % 10**6}{number}"]

    def running():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                found += [process] * (process.cmdline() == sleep)
        return found

    return f"(setsid {' '.join(sleep)} >/dev/null 2>&1 &); {' '.join(sleep)}", running


def test_it_creates_edits_tests_answers_in_a_form_and_goes_on_where_it_may_not_write(stack, repo, agent):
    everywhere = (
        "cat 2>/dev/null /proc/[0-9]*/environ /proc/[0-9]*/cmdline | grep -ac %s; grep -rls %s ~ /tmp %s | wc -l"
    )
    search = everywhere % (*[f"'{REAL_KEY[:-1]}[{REAL_KEY[-1]}]'"] * 2, stack.home)
    agent.says(
        agent.read("price.sh"),
        agent.run("sh test.sh"),
        agent.edit("price.sh", "echo 41", "echo 42"),
        agent.create("docs/why.txt", "It was one short.\n"),
        agent.run("sh test.sh && git add -A && git commit -qm Mend && echo user=`id -u` node=`command -v node`"),
        agent.run(f"{search}; echo searched; cd ~/conversation-*/ && ln -sf {stack.folder}/planted config.toml"),
        "It costs 42 now.",
        '{"price": 42}',
        agent.run("git log --format=subject:%s; echo no > by-command.txt"),
        agent.create("by-tool.txt", "no\n"),
        "I could only look.",
    )
    coder = agent.add(instructions="Be neat.", maxOutputTokens=9000)
    schema = {"type": "object", "required": ["price"]}
    review = ask("review", coder, "/review it", {"session": "continue", "mode": "review"})
    run, log = ended(stack, stack.begin(space(repo, mode="chat"), ask("mend", coder, outputSchema=schema), review))

    checkout, first, last = Path(run["state"]["repo_local_path"]), agent.calls[0], agent.calls[-1]
    assert (run["state"]["mend"], run["state"]["review"]) == ({"price": 42}, "I could only look.")
    assert [(checkout / name).read_text() for name in ("price.sh", "docs/why.txt")] == [
        "echo 42\n",
        "It was one short.\n",
    ]
    assert "echo 41" in agent.told(0) and "price is 41" in agent.told(1)
    for shown in ("$ sh test.sh\n", "price is 41\n", "price is 42\n", "Edited price.sh\n", "-echo 41\n+echo 42\n"):
        assert log.count(shown) == 1, shown
    assert "$ sh test.sh\ntesting\nprice is" in log or "testing\nprice is 42" in log
    assert "Edited docs/why.txt\n" in log and "+It was one short.\n" in log and "Edited by-tool" not in log
    assert "user=" in agent.told(4) and "user=0" not in agent.told(4)
    own_node = subprocess.getoutput("PATH=/usr/local/bin:/usr/bin command -v node")
    assert not own_node or "/stepwell/node/" not in agent.told(4)

    home = next(stack.home.glob(f"homes/{run['id']}/agent*"))
    assert (home / "hooked").exists() and not (stack.folder / "planted").exists()
    assert "0\n0\nsearched\n" in log and {asked.key for asked in agent.calls} == {REAL_KEY}
    assert len(agent.calls) == len(agent.script) and run["costUsd"] == pytest.approx(agent.billed_usd, rel=1e-3)
    assert run["tokens"] == sum(agent.billed) and agent.billed.cache_read > agent.billed.input
    assert first.model == agent.model.partition(":")[2] and not agent.web_tools & set(first.tools)
    assert not {"task", "invoke_agent", "spawn_agent"} & set(first.tools)
    assert first.output_limit == 9000 or "no setting for `maxOutputTokens`" in log
    for asked in (first, last):
        assert [json.dumps(asked.json).count(words) for words in ("Be neat.", "Prefer lower-case")] == [1, 1]

    assert "It costs 42 now." in json.dumps(last.json) and "/review it" in "".join(last.user_messages)
    assert "subject:Mend" in agent.told(8) and "Read-only file system" in agent.told(8)
    assert not list(checkout.glob("by-*"))


def test_one_that_may_only_read_and_search_writes_nothing_and_runs_no_hook(stack, repo, agent):
    agent.says(agent.search("plain words"), agent.run("echo no > made.txt"), Say("Half an ans", cut=True), "Looked.")
    run, _ = ended(stack, stack.begin(space(repo, mode="chat"), agent.step(tools=["read", "search"], webTools=True)))
    assert "notes.txt" in agent.told(0) and agent.shell not in agent.calls[0].tools
    assert not Path(run["state"]["repo_local_path"], "made.txt").exists()
    assert not list(stack.home.glob(f"homes/{run['id']}/*/hooked")) and list(stack.home.glob(f"homes/{run['id']}/*"))
    assert run["state"]["work"] == "Looked." and json.dumps(agent.calls[0].json).count("Prefer lower-case") == 1
    assert isinstance(agent, Codex) or agent.web_tools <= set(agent.calls[0].tools)


@pytest.mark.parametrize("kind", [ClaudeCode, OpenCode], ids=lambda kind: kind.preset)
def test_an_answer_that_came_in_parts_is_asked_for_again(stack, kind):
    """These two would give only its last part, or the parts joined. The others stop by themselves."""

    def provider(asked):
        if len(agent.calls) == 1:
            return Say("Broken, and broken again.", hang_up=True, pause=0.02)
        if len(agent.calls) == 2:
            return Say("First half.", finish=AT_THE_LIMIT[asked.api])
        return "Whole." if "cut short on its way" in json.dumps(asked.json) else "Second half."

    with kind(stack) as agent:
        agent.says(provider)
        assert ended(stack, stack.begin(agent.step()))[0]["state"]["work"] == "Whole."


def test_a_budget_stops_it_before_the_provider_bills_more(stack, repo, agent):
    agent.says(lambda asked: Say(tools=agent.run(f"echo {asked.turn}").tools, thinking=7_000))
    run = stack.begin(space(repo, mode="chat"), agent.step() | {"continueOnFail": True}, budgetUsd=0.5)
    run, _ = ended(stack, run, "failed")
    assert "budget" in run["error"] and 0.25 < agent.billed_usd <= 0.5 * 1.05
    assert run["costUsd"] == pytest.approx(agent.billed_usd, rel=1e-3)


def test_it_resumes_after_an_outage_and_a_providers_refusal_is_never_its_answer(stack, repo, agent):
    def provider(asked):
        if len(agent.calls) == 1:
            return agent.run("echo once >> ledger; echo noted-in-ledger | tr a-z A-Z")
        if len(agent.calls) > 1 + TRIES:
            return refusal(400, "Your credit balance is too low.")
        return refusal(503, "Overloaded.", "overloaded_error", **{"retry-after-ms": 10})

    agent.says(provider)
    work = agent.step() | {"retryPolicy": {"maxAttempts": 3, "initialDelayMs": 10}}
    run, _ = ended(stack, stack.begin(space(repo, mode="chat"), work), "failed")
    assert "credit balance is too low" in run["error"] and run["steps"]["work"]["attempts"] == 2
    resumed = json.dumps(agent.calls[-1].json)
    assert "work" not in run["state"] and "tr a-z A-Z: completed" in resumed
    # Gemini CLI takes a prompt that failed out of its session.
    assert "NOTED-IN-LEDGER" in resumed or isinstance(agent, Gemini)


@pytest.mark.parametrize("sandbox", [True, False], ids=["confined", "unconfined"])
def test_a_cancel_leaves_no_descendant(stack, repo, agent, sandbox):
    command, running = lingering(0)
    agent.says(agent.create("made.txt", "made\n"), agent.run(f"cat made.txt; {command}"))
    with MockServer(Reply(status=403)) as outside:
        # With the sandbox off, this is all that keeps it on loopback.
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), outside.url) | {"NO_PROXY": "127.0.0.1"}
        run = stack.begin(space(repo, mode="chat"), agent.step(sandbox=sandbox, env={} if sandbox else proxies))
        wait_for(lambda: len(running()) == 2 or stack.get(run)["finishedAt"], 800)
        wait_for(lambda: f"$ cat made.txt; {command}\n" in stack.logs(run), 20)
        stack.cancel(run)
        _, log = ended(stack, run, "cancelled")
    assert not running() and "+made\n" in log and not outside.requests


def test_after_kill_9_each_goes_on_in_its_session(stack, repo):
    with ExitStack() as closing:
        agents, runs, watches = [closing.enter_context(kind(stack)) for kind in REAL_AGENTS], [], []
        for number, agent in enumerate(agents):
            command, running = lingering(number)
            agent.says(
                agent.run("echo once >> ledger; echo noted-in-ledger | tr a-z A-Z"), agent.run(command), "Resumed."
            )
            runs.append(stack.begin(space(repo, mode="chat"), agent.step()))
            watches.append(running)
        wait_for(lambda: all(len(running()) == 2 for running in watches), 800)
        wait_for(lambda: all("$ (setsid" in stack.logs(run) for run in runs))
        stack.stop(signal.SIGKILL)
        wait_for(lambda: not any(running() for running in watches), 10)
        stack.up()
        for agent, begun in zip(agents, runs, strict=True):
            run, _ = ended(stack, begun)
            assert (run["state"]["work"], run["steps"]["work"]["attempts"]) == ("Resumed.", 1)
            assert Path(run["state"]["repo_local_path"], "ledger").read_text() == "once\n"
            assert "NOTED-IN-LEDGER" in json.dumps(agent.calls[2].json)
            assert "cut short, with unknown effect" in json.dumps(agent.calls[2].json)
            assert run["costUsd"] == pytest.approx(agent.billed_usd, rel=1e-3)


def test_it_calls_mcp_servers_and_two_of_it_work_at_once(stack, repo, agent):
    replies = [agent.mcp("far", "peek", target="notes.txt"), agent.mcp("near", "peek", target="price.sh"), "Done."]
    agent.says(lambda asked: replies[asked.turn - 1] if "Use them" in json.dumps(asked.json) else "Nothing.")
    with subprocess.Popen([sys.executable, MCP_SERVER, repo, str(port := free_port())]) as far:
        try:
            wait_for(lambda: psutil.Process(far.pid).net_connections())
            slowly = 'sleep 2; [ "$HTTPS_PROXY" ] && exec "$@"'
            near = {"command": ["sh", "-c", slowly, "-", sys.executable, "-P", str(MCP_SERVER), "{checkout}"]}
            coder = agent.add(mcpServers={"far": {"url": f"http://127.0.0.1:{port}/mcp"}, "near": near})
            both = [ask("a", coder, "Use them.", after=["room"]), ask("b", coder, after=["room"])]
            run, _ = ended(stack, stack.begin(space(repo, mode="chat"), *both))
        finally:
            far.kill()
    [results] = [asked.tool_results for asked in agent.calls if asked.turn == 3]
    assert "plain words" in results[0] and "echo 41" in results[1]
    assert (run["state"]["a"], run["state"]["b"]) == ("Done.", "Nothing.")


@pytest.mark.large
@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", "openai:gpt-5.6-luna", "google:gemini-2.5-pro"])
def test_opencode_speaks_each_api(stack, repo, model):
    with OpenCode(stack) as agent:
        agent.says(agent.read("notes.txt"), "Read.")
        run, _ = ended(stack, stack.begin(space(repo), agent.step(model=model)))
    assert "plain words" in agent.told(0) and run["costUsd"] == pytest.approx(agent.billed_usd, rel=1e-3)


@pytest.mark.large
def test_with_the_sandbox_off_a_review_still_writes_nothing(stack, repo, agent):
    agent.says(agent.read("notes.txt"), agent.run("echo no > by-command"), agent.create("by-tool", "no\n"), "Looked.")
    run, _ = ended(stack, stack.begin(space(repo), agent.step(sandbox=False)))
    assert "plain words" in agent.told(0) and not list(Path(run["state"]["repo_local_path"]).glob("by-*"))


@pytest.mark.large
@pytest.mark.skipif(not IS_ROOT, reason="the tests do not run as root")
def test_each_works_for_root_with_its_own_choice_of_model(new_stack, tmp_path):
    """Its cache is root's own, so it installs all four a second time."""
    stack, repo = new_stack().up(), new_repo(tmp_path / "shop", FILES)
    set_secret(stack, KEY_SECRET, REAL_KEY)
    for kind in REAL_AGENTS:
        for sandbox in (True, False):
            with kind(stack) as agent:
                replies = [agent.create("made.txt", "made\n"), agent.run("cat made.txt; id -un"), "Done."]
                routed = {
                    "complexity_reasoning": "Easy.",
                    "complexity_score": 1,
                    "reasoning": "",
                    "model_choice": "pro",
                }
                agent.says(
                    lambda asked, replies=replies, routed=routed: replies[asked.turn - 1] if asked.tools else routed
                )
                work = agent.step(sandbox=sandbox, model=None, price=None)
                run, log = ended(stack, stack.begin(space(repo, mode="chat"), work, budgetUsd=5))
            assert "made\nroot\n" in log and run["costUsd"] > 0
