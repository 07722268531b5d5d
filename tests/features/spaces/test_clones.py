"""What can be done in a checkout, and what of it reaches the repository. A confined script stands for the agent."""

import shutil
import tempfile
from pathlib import Path

import pytest

from stepwell.features.spaces.objects import link_objects
from support.agents import space
from support.repos import commit, git, new_repo
from support.stack import ok
from support.steps import step

BRANCH = "stepwell/one"


def room(repo, **settings):
    return space(repo, **{"mode": "chat", "spaceId": "one", **settings})


def work(text, name="work", **settings):
    given = {"script": text, "cwd": "{{ repo_local_path }}", "sandbox": True, **settings}
    return step(name, "pipeline.bashScript", given, outputKey=name)


def change(name):
    return f"echo {name} > {name} && git add {name} && git commit -qm {name}"


def refs_of(repo):
    return dict(line.split() for line in git(repo, "for-each-ref", "--format=%(refname) %(subject)").splitlines())


def test_all_of_git_works_inside_and_only_the_spaces_branch_comes_out(own, repo):
    git(repo, "checkout", "-qb", "side")
    commit(repo, {"side": "side"}, "Side")
    git(repo, "checkout", "-q", "main")
    git(repo, "tag", "v1")
    git(repo, "remote", "add", "origin", "https://me:a-token-in-a-url@example.com/shop.git")
    (repo / ".git/info/exclude").write_text(".env\n")
    before = refs_of(repo)
    everything = f"""
        {change("a")}; git rebase -q origin/side; git branch -qD side main; git tag -d v1 >&2; git branch mine
        echo x >> a; git stash -q; git stash pop -q; echo KEY=1 > .env; git add -A; git commit -q --amend -m Amended
        git gc -q --prune=now; git fsck --no-dangling; git update-ref refs/heads/main HEAD
        if touch "$(cat .git/objects/info/alternates)/x" || ls {repo}/.git; then exit 1; fi
        git remote get-url origin
    """
    run = own.run(room(repo), work(everything))
    assert run["state"]["work"] == "https://example.com/shop.git"
    assert refs_of(repo) == before | {f"refs/heads/{BRANCH}": "Amended"}
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["a", "side"]
    assert git(repo, "fsck", "--no-dangling") == "" and len(git(repo, "worktree", "list").splitlines()) == 1
    files = [path for path in (own.home / "spaces" / own.workspace).rglob("*") if path.is_file()]
    assert not [path for path in files if b"a-token-in-a-url" in path.read_bytes()]

    looking = "git log --format=%s; git diff --name-only origin/main; git status --short; ! touch x && ! touch .git/x"
    assert own.run(space(f"{repo}@side"), work(looking))["state"]["work"].split() == ["Side", "Begin", "side"]


def test_a_persons_commits_on_the_branch_are_never_replaced(own, repo):
    def again(text, **more):
        run = own.run(room(repo), work(text), **more)
        return git(repo, "log", "--format=%s", BRANCH).split(), own.logs(run)

    assert again(change("a") + "; exit 1", status="failed")[0] == ["a", "Begin"]
    assert again(change("x"))[0] == ["x", "a", "Begin"]
    assert again(f"{change('y')}; {change('z')}")[0][0] == "z"
    assert again("git reset -q --hard HEAD^")[0][0] == "y"
    assert again("git reset -q --hard HEAD~2; git commit -q --amend -m b")[0] == ["b", "Begin"]
    git(repo, "checkout", "-q", BRANCH)
    subjects, log = again(change("c"))
    assert subjects == ["b", "Begin"] and f"checked out in {repo}" in log
    commit(repo, {"theirs": "theirs"}, "Theirs")
    git(repo, "checkout", "-q", "main")
    subjects, log = again(change("d"))
    assert subjects == ["Theirs", "b", "Begin"] and "somebody has moved" in log

    checkout = own.home / "spaces" / own.workspace / "one/shop"
    git(checkout, "pull", "-q", "--rebase", str(repo), BRANCH)
    assert again("true")[0] == ["d", "c", "Theirs", "b", "Begin"]
    subjects, log = again("git reset -q --hard origin/main; " + change("e"))
    assert "Theirs" in subjects and "somebody has moved" in log
    assert "not on stepwell/one" in again("git checkout -qb other")[1]


def test_a_checkout_outlasts_the_pruning_and_the_removal_of_its_source(own, repo):
    git(repo, "checkout", "-qb", "brief")
    gone = commit(repo, {"brief": "brief"}, "Brief")
    git(repo, "checkout", "-q", "main")
    own.run(space(f"{repo}@brief", spaceId="one"))
    git(repo, "branch", "-D", "brief")
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--quiet", "--prune=now")
    assert gone not in git(repo, "cat-file", "--batch-check", "--batch-all-objects")
    shutil.rmtree(repo)
    run = own.run(space(spaceId="one"), work("git fsck; git show HEAD:brief"))
    assert run["state"]["work"] == "brief"


def test_nothing_named_in_a_checkouts_git_runs_outside_the_sandbox(own, repo, tmp_path):
    program = f"touch {tmp_path}/ran; cat"
    own.run(
        room(repo),
        work(f"""
            for name in filter.x.clean diff.x.textconv diff.external core.fsmonitor core.sshCommand core.pager \\
                uploadpack.packObjectsHook core.alternateRefsCommand; do git config $name '{program}'; done
            mkdir -p .git/info .git/hooks; echo '* filter=x diff=x' > .git/info/attributes
            printf '#!/bin/sh\\n{program}' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
            git config core.worktree {tmp_path}; echo 'def shown(): ...' > new.py
        """),
    )
    saving = step("save", "git.commit", {"message": "Saved"}, outputKey="saved")
    index = step("index", "code.index", {"path": "{{ repo_local_path }}"}, outputKey="index")
    second = space("{{ repo_local_path }}", name="second", spaceId="two", mode="chat", pathOutputKey="second")
    inner = work(change("b"), cwd="{{ second }}")
    state = own.run(room(repo), saving, index, second, inner)["state"]
    assert "+def shown()" in state["saved"]["diff"] and state["index"]["symbols"] == 1
    assert git(repo, "log", "--format=%s", "stepwell/two").split() == ["b", "Saved", "Begin"]
    kept = own.run(step("clean", "repos.cleanup", outputKey="report"))["state"]["report"]["kept"]
    assert ["not pushed" in one["reason"] for one in kept] == [True, True]
    assert not (tmp_path / "ran").exists()


def test_a_commit_that_git_would_refuse_to_check_out_is_not_carried(own, repo):
    tree = "printf '040000 tree %s\\t.git\\n' $(git rev-parse HEAD:src) | git mktree"
    run = own.run(room(repo), work(f"git update-ref HEAD $(git commit-tree -p HEAD -m Bad $({tree}))"))
    assert "was not carried back" in own.logs(run) and git(repo, "log", "--format=%s", BRANCH) == "Begin"


@pytest.mark.parametrize("kind", ["shallow", "partial", "borrowing", "worktree", "sha256"])
def test_a_repository_of_any_make_is_a_source(own, tmp_path, kind):
    first, source = new_repo(tmp_path / "first", {"a": "old"}), tmp_path / "source"
    commit(first, {"a": "new"})
    git(first, "config", "uploadpack.allowFilter", "true")
    if kind == "sha256":
        git(tmp_path, "init", "-q", "--object-format=sha256", str(source))
        commit(source, {"a": "new"})
    else:
        how = {
            "shallow": ("clone", "--depth=1", first.as_uri()),
            "partial": ("clone", "--filter=blob:none", "--no-checkout", first.as_uri()),
            "borrowing": ("clone", "--shared", str(first)),
            "worktree": ("worktree", "add", "--detach"),
        }
        git(first, *how[kind], str(source))
    run = own.run(room(source), work(f"cat a; git log >&2; {change('b')}; git gc -q"))
    assert (run["state"]["work"], git(source, "show", f"{BRANCH}:b")) == ("new", "b")


def test_a_first_commit_in_a_large_checkout_stores_only_what_changed(own, tmp_path):
    large = new_repo(tmp_path / "large", {f"{'long-name-' * 20}{number}": str(number) for number in range(500)})
    assert own.run(room(large), work("date > a; git add -A; git count-objects"))["state"]["work"].startswith("1 obj")


def test_objects_from_another_file_system_are_copied_once(repo, tmp_path):
    if not Path("/dev/shm").is_dir() or Path("/dev/shm").stat().st_dev == tmp_path.stat().st_dev:
        pytest.skip("there is no second file system")
    git(repo, "gc", "--quiet")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        first, second = folders = [Path(other, name) for name in ("first", "second")]
        for folder in folders:
            folder.mkdir()
            link_objects(repo / ".git/objects", folder, [first])
        [pack] = repo.glob(".git/objects/pack/*.pack")
        assert (first / "pack" / pack.name).read_bytes() == pack.read_bytes()
        assert (first / "pack" / pack.name).samefile(second / "pack" / pack.name)


def test_cleaning_up_keeps_work_that_only_the_checkout_has(own, repo, tmp_path):
    ok(own.api.put("/repos/shop", json={"localPath": str(repo)}))
    left = {
        "stash": ("echo x >> notes.txt; git stash -q", "a stash"),
        "branch": (f"git checkout -qb aside; {change('a')}; git checkout -q -", "1 commit that is not pushed"),
        "tag": (f"{change('a')}; git tag kept; git reset -q --hard HEAD^", "1 commit that is not pushed"),
        "outer": ("true", "is a worktree of it"),
        "idle": ("mkdir -p .git/cache/a; touch .git/cache/a/b; chmod -R a-w .git/cache", None),
    }
    for name, (text, _) in left.items():
        own.run(room("shop", spaceId=name), work(text))
    spaces = own.home / "spaces" / own.workspace
    git(spaces / "outer/shop", "worktree", "add", "-q", "--detach", str(tmp_path / "outer"))
    report = own.run(step("clean", "repos.cleanup", outputKey="report"))["state"]["report"]
    reasons = {one["spaceId"]: one["reason"] for one in report["kept"]}
    assert [one["spaceId"] for one in report["removed"]] == ["idle"]
    assert all(cause in reasons[name] for name, (_, cause) in left.items() if cause), reasons
    assert not list(spaces.rglob("idle")) and "refs/heads/stepwell/idle" not in refs_of(repo)
