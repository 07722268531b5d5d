"""Checkouts that an earlier release made as worktrees."""

import itertools
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import uvloop

from stepwell.features.spaces.converting import convert_worktree
from stepwell.features.spaces.git import Git
from stepwell.features.spaces.objects import folders_of
from stepwell.features.spaces.stores import Store
from stepwell.features.spaces.tables import Worktree
from support.agents import space
from support.confining import Step
from support.repos import commit, git, new_repo
from support.steps import script, step

STATE = "git status --porcelain --branch; git diff; git diff --cached; git log --format=%s; git stash list"


def as_a_worktree(checkout, repo, *head):
    shutil.rmtree(checkout.parents[1] / ".stores" / checkout.parent.name)
    shutil.rmtree(checkout)
    git(repo, "worktree", "add", "--quiet", str(checkout), *head)


def state_of(checkout):
    return subprocess.run(STATE, shell=True, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()


def leave_work_in(checkout):
    commit(checkout, {"done": "done"}, "Done")
    (checkout / "done").write_text("stashed")
    git(checkout, "stash")
    (checkout / "staged").write_text("staged")
    git(checkout, "add", "staged")
    for name in ("staged", "notes.txt", "untracked"):
        (checkout / name).write_text("edited")
    return state_of(checkout)


def test_a_worktree_goes_on_as_a_clone_with_all_that_was_under_way(own, repo, tmp_path):
    library = new_repo(tmp_path / "library", {"lib": "lib"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(library))
    commit(repo, {}, "Library")
    rooms = {name: space(repo, name=name, spaceId=name, mode="chat", pathOutputKey=name) for name in "abc"}
    rooms["b"]["with"]["repoIds"] = ["{{ a }}"]
    paths = {name: Path(path) for name, path in own.run(*rooms.values())["state"].items() if name in rooms}
    for name, path in paths.items():
        as_a_worktree(path, repo, f"stepwell/{name}")
    git(paths["a"], "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    (paths["a"] / "library/lib").write_text("edited")
    before = leave_work_in(paths["a"])
    commit(paths["b"], {"notes.txt": "ours"}, "Ours")
    commit(repo, {"notes.txt": "theirs"}, "Theirs")
    with pytest.raises(subprocess.CalledProcessError):
        git(paths["b"], "rebase", "main")
    (paths["c"] / "notes.txt").write_text("edited")
    shutil.rmtree(git(paths["c"], "rev-parse", "--absolute-git-dir"))

    going_on = "echo both > notes.txt; git add -u; GIT_EDITOR=true git rebase --continue"
    run = own.run(
        script("a", f"cd {paths['a']}; {STATE}"),
        script("b", f"cd {paths['b']}; {going_on}"),
        script("c", f"cd {paths['c']}; git status --porcelain"),
    )
    assert (run["state"]["a"], run["state"]["c"]) == (before, " M notes.txt")
    assert git(paths["a"] / "library", "status", "--porcelain") == "M lib"
    assert git(repo, "log", "--format=%s", "stepwell/b").split() == ["Ours", "Theirs", "Library", "Begin"]
    assert len(git(repo, "worktree", "list").splitlines()) == 1 and own.logs(run).count("Confined, since") == 3
    report = own.run(step("clean", "repos.cleanup", outputKey="report"))["state"]["report"]
    assert report["removed"] == []


class Died(BaseException):
    """Nothing catches it, or tidies up after it."""


def test_a_crash_at_any_point_of_the_change_loses_nothing(repo, tmp_path, monkeypatch):
    context, base = Step(tmp_path / "home"), git(repo, "rev-parse", "HEAD")
    for point in itertools.count():
        name, calls = f"s{point}", itertools.count()
        checkout = context.settings.home / "spaces/default" / name / "shop"
        git(repo, "worktree", "add", "--quiet", "-b", f"stepwell/{name}", str(checkout))
        before = leave_work_in(checkout)
        row = Worktree(
            str(checkout), "default", name, "run", None, "shop", str(repo), f"stepwell/{name}", base, True, 0
        )
        store = Store(checkout.parents[1] / ".stores" / name / "shop")
        convert = partial(convert_worktree, context.service(Git), row, checkout, store, folders_of(repo))

        def dying(real, *arguments, calls=calls, point=point, store=store.path, **options):
            # The store is built out of sight, so one death there stands for all.
            if not point or (store.exists() and next(calls) >= point - 1):
                raise Died
            return real(*arguments, **options)

        with monkeypatch.context() as patch:
            for function in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, function, partial(dying, getattr(os, function)))
            died = uvloop.run(dies_in(convert()))
        uvloop.run(convert())
        assert (checkout / ".git").is_dir() and state_of(checkout) == before, point
        git(repo, "stash", "clear")
        if not died:
            break
    assert point > 3


async def dies_in(work):
    try:
        await work
    except Died:
        return True
    return False
