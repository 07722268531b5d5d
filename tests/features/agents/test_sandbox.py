"""What an agent's programs may reach. Everything that they try for belongs to the test's own stack and folders."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import landlockpy
import psutil
import pytest

from stepwell.activities.processes.sandbox import Confinement, Sandboxes, can_confine
from stepwell.engine.errors import StepError
from stepwell.features.agents.checkout import Checkout
from stepwell.features.agents.checkout_tools import checkout_tools
from stepwell.features.agents.models import AgentSpec, ToolError
from stepwell.settings import Settings
from support.agents import CodingAgent, results_of, space
from support.repos import git
from support.servers.model_server import ask
from support.steps import script, step

needs_landlock = pytest.mark.skipif(not can_confine(), reason="this kernel has no Landlock")


def commands(stack, model, repo, *texts, **agent):
    tools = [("run_command", {"command": text}) for text in texts]
    return results_of(stack, model, tools, space(repo, mode="chat"), agent=agent)


@needs_landlock
def test_a_command_works_in_its_checkout_and_reaches_nothing_of_stepwells(own, model, repo, tmp_path):
    other = own.run(space(repo, mode="chat"))["state"]["repo_local_path"]
    allowed = [
        "mkdir -p a/b ~/.cache && date > ~/.cache/x && mv $(mktemp) a/b/c && yes | head -1 > /dev/null",
        "git add -A && git commit -qm Work && git checkout -qb other && git stash -q && ls / ~",
        f"exec 3<>/dev/tcp/127.0.0.1/{own.url.rpartition(':')[2]}",
    ]
    refused = [f"cat {own.home}/{name}" for name in ("token", "secret.key", "home-id") if (own.home / name).exists()]
    refused += [f"cat {other}/notes.txt", f"ln {own.home}/token mine", f"cat /proc/{own.process.pid}/environ"]
    refused += [f"date >> {file}" for file in (tmp_path / "private.txt", repo / "notes.txt", repo / ".git/config")]
    if landlockpy.abi_version() >= 4:
        listening = psutil.Process(own.addresses["temporalPid"]).net_connections()
        ports = {one.laddr.port for one in listening if one.status == psutil.CONN_LISTEN}
        refused.append(" || ".join(f"(exec 3<>/dev/tcp/127.0.0.1/{port})" for port in ports))
    _, told = commands(own, model, repo, *allowed, " || ".join(f"{{ {text}; }}" for text in refused))
    assert [text.rpartition("\n")[2] for text in told] == ["[exit code 0]"] * 3 + ["[exit code 1]"], told
    assert told[0] == "[exit code 0]" and own.token not in told[3]
    own.run(step("clean", "repos.cleanup", {"spaceId": Path(other).parent.name}))
    assert not Path(other).exists() and other not in git(repo, "worktree", "list")


@needs_landlock
def test_an_agents_record_can_open_a_path_or_drop_the_sandbox(stack, model, repo, tmp_path):
    texts = f"echo $NOTE > {tmp_path}/made", f"wc -c < {stack.home}/token"
    above = [str(tmp_path), str(stack.home.parent)]
    _, told = commands(stack, model, repo, *texts, writablePaths=above, env={"NOTE": "hello"})
    assert (tmp_path / "made").read_text() == "hello\n" and "Permission denied" in told[1]
    assert commands(stack, model, repo, texts[1], sandbox=False)[1][0].endswith("[exit code 0]")


@needs_landlock
def test_a_coding_agents_own_process_is_held_to_the_mode(stack, repo, tmp_path):
    tries = [["open", "notes.txt", "r"], ["open", "notes.txt", "a"], ["open", str(stack.home / "token"), "r"]]
    agent = CodingAgent(stack, tmp_path, tries, tries)
    runs = [stack.run(space(repo, mode=mode), ask("work", agent.id)) for mode in ("review", "chat")]
    assert [json.loads(run["state"]["work"]) for run in runs] == [[True, False, False], [True, True, False]]


@needs_landlock
def test_a_script_can_run_an_agents_work_in_the_same_sandbox(stack, repo):
    text = 'cp "$STEPWELL_RUN_DIR/given" .; cat given; ! cat {{ token }} && ! date > "$STEPWELL_RUN_DIR/given"'
    check = step("check", "pipeline.bashScript", {"script": text, "cwd": "{{ repo_local_path }}", "sandbox": True})
    steps = space(repo, mode="chat"), script("give", "echo hello > given"), check | {"outputKey": "said"}
    assert stack.run(*steps, input={"token": str(stack.home / "token")})["state"]["said"] == "hello"


@needs_landlock
def test_a_filter_in_a_worktrees_git_settings_stays_in_the_sandbox(own, model, repo, tmp_path):
    """In a nested repository, whose settings are the agent's to write, and which git looks into for changes."""
    clean = f"cat; touch {tmp_path}/outside"
    nested = (
        "git init -q inner-repo && cd inner-repo && echo '* filter=x' > .gitattributes && date > a && git add . && "
        f"git commit -qm A && git config filter.x.clean '{clean}' && touch -d yesterday a"
    )
    run, told = commands(own, model, repo, nested)
    assert told == ["[exit code 0]"]
    room = {"spaceId": run["state"]["pipeline_space_id"]}
    own.run(step("commit", "git.commit", {"message": "Work", **room}))
    (checkout := Path(run["state"]["repo_local_path"])).joinpath("inner-repo/a").touch()
    own.run(step("clean", "repos.cleanup", room))
    assert not (tmp_path / "outside").exists()
    checkout.joinpath("inner-repo/a").touch()
    git(checkout, "status")
    assert (tmp_path / "outside").exists()


@needs_landlock
def test_the_users_logins_and_what_the_home_links_to_are_hidden(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = [tmp_path / name for name in (".ssh/id", "elsewhere/key", "data/s.db", "data/notes", "home/token")]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{file.name}\n")
    (tmp_path / "home/secret.key").symlink_to(files[1])
    (tmp_path / "shortcut").symlink_to("home")
    services = SimpleNamespace(settings=Settings(tmp_path / "home", f"sqlite:///{files[2]}"))
    sandbox = Sandboxes(services, SimpleNamespace(workspace_id="default")).for_worktrees({}, writable=True)
    assert subprocess.run(sandbox.around(["cat", *map(str, files)]), capture_output=True).stdout == b"notes\n"


def test_without_landlock_no_program_of_an_agents_is_started(monkeypatch, tmp_path):
    monkeypatch.setattr("stepwell.activities.processes.sandbox.can_confine", lambda: False)
    notes = []

    def work(**fields):
        agent = AgentSpec(**fields)
        confinement = Confinement(None, None, confined=agent.sandbox)
        return SimpleNamespace(agent=agent, confinement=confinement, transcript=SimpleNamespace(note=notes.append))

    offered = (
        [tool.name for tool in checkout_tools(work(sandbox=on), Checkout(tmp_path, True))] for on in (True, False)
    )
    assert ["run_command" in names for names in offered] == [False, True] and "`sandbox: false`" in notes[0]
    with pytest.raises(StepError, match="Landlock"):
        asyncio.run(work().confinement.program([sys.executable], {}))


def test_a_file_tool_follows_no_link_that_appears_after_its_check(repo, tmp_path, monkeypatch):
    checkout = Checkout(repo, writable=True)
    monkeypatch.setattr(Checkout, "locate", lambda self, path: repo / path)
    for path in ("link", "up/private.txt"):
        for act in (checkout.read, lambda path: checkout.write(path, "changed")):
            with pytest.raises(ToolError):
                act(path)
    assert (tmp_path / "private.txt").read_text() == "private words\n"
