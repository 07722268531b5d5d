import os
from pathlib import Path

import pytest

from stepwell.features.spaces.git import FETCHED
from support.agents import space
from support.repos import commit, git, new_repo
from support.stack import ok
from support.steps import fail, gate, step


@pytest.fixture
def origin(own, tmp_path):
    folder = new_repo(tmp_path / "shop", {"a.txt": "a"})
    ok(own.api.put("/repos/shop", json={"cloneUrl": str(folder), "fullName": "acme/shop"}))
    return folder


def clean(own, **input):
    report = own.run(step("clean", "repos.cleanup", outputKey="report"), input=input)["state"]["report"]
    return [one["spaceId"] for one in report["removed"]], {one["spaceId"]: one["reason"] for one in report["kept"]}


def rooms(*names):
    return [space("shop", name=name, spaceId=name, mode="chat", pathOutputKey=name) for name in names]


def test_a_sweep_keeps_whatever_holds_work_or_is_needed(own, origin):
    names = ["idle", "pushed", "committed", "edited", "untracked", "locked"]
    state = own.run(*rooms(*names))["state"]
    paths = {name: Path(state[name]) for name in names}
    for name in ("pushed", "committed"):
        commit(paths[name], {"b.txt": name})
    git(paths["pushed"], "push", "--quiet", str(origin), "HEAD:refs/heads/work")
    (paths["edited"] / "a.txt").write_text("changed")
    (paths["untracked"] / "new.txt").write_text("new")
    (paths["locked"] / ".git/locked").touch()
    [clone] = (own.home / "repos" / own.workspace).glob("*.git")
    git(
        clone,
        "worktree",
        "add",
        "--quiet",
        "--detach",
        str(foreign := paths["idle"].parents[1] / "mine"),
        "origin/main",
    )
    own.run(*rooms("failed"), fail("boom"), status="failed")
    own.run(*rooms("busy"))
    own.gates(waiting := own.begin(*rooms("busy"), gate()))

    removed, kept = clean(own)
    assert removed == ["idle", "pushed"]
    causes = {"committed": "not pushed", "edited": "not committed", "untracked": "not committed", "locked": "lock"}
    causes |= {"failed": "retry", "busy": waiting["id"]}
    assert kept.keys() == causes.keys() and all(cause in kept[name] for name, cause in causes.items())
    assert [name for name in names if not paths[name].exists()] == removed and foreign.exists()
    assert git(foreign, "branch", "--list", "stepwell/idle") == ""
    assert clean(own, space_id="failed") == (["failed"], {})
    assert (Path(own.run(*rooms("idle"))["state"]["idle"]) / "a.txt").read_text() == "a"
    own.cancel(waiting)


def test_only_the_checkouts_of_the_ticket_or_the_pull_request_go(own, origin):
    for name, input in {"ticket": {"ticket_id": "T-1"}, "seven": {"pr_number": 7}, "eight": {"pr_number": 8}}.items():
        own.run(*rooms(name), input=input)
    assert clean(own, repo_full_name="other/shop", pr_number=7) == ([], {})
    assert clean(own, repo_full_name="Acme/Shop", pr_number="7") == (["seven"], {})
    assert clean(own, ticket_id="T-1") == (["ticket"], {})


def test_a_sweep_removes_an_idle_clone_unless_it_holds_work(own, origin):
    def sweep():
        return own.run(step("clean", "repos.cleanup", outputKey="report"))["state"]["report"]["removedClones"]

    own.run(*rooms("brief"))
    [clone] = (own.home / "repos" / own.workspace).glob("*.git")
    assert sweep() == []
    os.utime(clone / FETCHED, (0, 0))
    git(clone, "branch", "work", "origin/main")
    assert sweep() == []
    git(clone, "branch", "-D", "work")
    assert sweep() == [str(clone)] and list(clone.parent.iterdir()) == []
    assert (Path(own.run(*rooms("again"))["state"]["again"]) / "a.txt").read_text() == "a"
