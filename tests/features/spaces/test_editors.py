"""Which repositories someone other than the owner can check out."""

import copy
from pathlib import Path

import pytest

from support.agents import space
from support.repos import git
from support.servers.github import NAME, TOKEN, GitHub
from support.stack import ok
from support.steps import script, step
from support.workspaces import person

MAKE = "git init -q mine; cd mine; echo a > a; git add a; git commit -qm Mine"


def editor_of(stack):
    theirs = copy.copy(stack)
    theirs.workspace = getattr(stack, "workspace", "default")
    theirs.api = person(theirs, "eve", "editor")
    return theirs


@pytest.fixture
def editor(own):
    return editor_of(own)


def test_an_editor_checks_out_only_what_is_registered_listed_or_their_own(stack, own, editor, repo, tmp_path):
    others = stack.run(space(repo))["state"]["repo_local_path"]
    for path in (repo, f"{repo}@main", others, own.home, tmp_path / "absent"):
        assert "a step by eve may not read" in editor.run(space(path), status="failed")["error"]
    assert "may not read" in editor.run(step("a", "code.index", {"path": str(repo)}), status="failed")["error"]
    for lead in (
        f"echo {repo}/.git/objects > .git/objects/info/alternates",
        f"rm -rf .git; echo gitdir: {others}/.git > .git",
        f"rm -rf .git/objects; ln -s {repo}/.git/objects .git/objects",
    ):
        assert "lead out of it" in editor.run(script("a", f"{MAKE}; {lead}"), space("mine"), status="failed")["error"]
    linked = f"{MAKE}; ln -s {own.home}/token .git/objects/pack/pack-00.pack"
    assert "not a plain file" in editor.run(script("a", linked), space("mine"), status="failed")["error"]

    program = f"touch {tmp_path}/ran; cat"
    named = f"git config filter.lfs.smudge '{program}'; echo '* filter=lfs' > .git/info/attributes"
    saves = script("b", "cd {{ repo_local_path }}; git commit -q --allow-empty -m More")
    steps = (
        script("a", f"{MAKE}; {named}; ln -sf {own.home}/token .git/info/exclude"),
        space("mine", mode="chat"),
        saves,
    )
    state = editor.run(*steps, script("log", "git -C mine log --all --format=%s"))["state"]
    assert sorted(state["log"].split()) == ["Mine", "More"] and not (tmp_path / "ran").exists()
    assert not Path(state["repo_local_path"], ".git/info/exclude").exists()

    own.cli("trust", "allow", "--path", str(repo))
    assert Path(editor.run(space(repo))["state"]["repo_local_path"], "notes.txt").exists()


def test_the_accounts_git_login_serves_only_the_owner_and_what_they_register(new_stack, tmp_path):
    with GitHub(tmp_path) as github:
        (account := tmp_path / "account").mkdir()
        helper = f"!f() {{ echo username=x-access-token; echo password={TOKEN}; }}; f"
        git(account, "config", "--file", ".gitconfig", "credential.helper", helper)
        git(account, "config", "--file", ".gitconfig", "safe.bareRepository", "explicit")
        cache = Path.home() / ".cache"
        stack = new_stack(HOME=str(account), XDG_CACHE_HOME=str(cache)).up()
        ok(stack.api.patch("/github", json={"apiUrl": github.api_url}))
        ok(stack.api.patch("/templates/index_code", json={"enabled": False}))
        editor, by_name = editor_of(stack), step("room", "messaging.createSpace", {"github": NAME})
        stack.run(by_name)
        assert "git fetch failed" in editor.run(by_name, status="failed")["error"]
        ok(editor.api.put("/repos/theirs", json={"cloneUrl": github.clone_url}))
        assert "git fetch failed" in stack.run(space("theirs"), status="failed")["error"]
        ok(editor.api.put("/repos/theirs", json={"cloneUrl": f"http://{stack.addresses['temporalAddress']}/a.git"}))
        assert "may not reach port" in stack.run(space("theirs"), status="failed")["error"]
        ok(stack.api.put("/repos/app", json={"cloneUrl": github.clone_url}))
        editor.run(space("app"))
