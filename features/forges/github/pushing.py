"""Committing a space's work and pushing it. The token goes only to git in a repository that no agent works in."""

import asyncio
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from ....activities.processes.sandbox import sandbox_for
from ....engine.context import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....store.masking import Masker
from ...spaces.git import COMMITTER, Git, GitFailed, login_for
from ..models import GitHub, Worktree
from .commits import changes
from .site import Repository


async def _git_in(context: StepContext, worktree: Worktree) -> Git:
    sandbox = await sandbox_for(context, {worktree.path: worktree.repository}, writable=True)
    return context.service(Git).confined(sandbox.around)


async def commit_all(context: StepContext, worktree: Worktree, message: str) -> dict[str, Json]:
    git, path, base = await _git_in(context, worktree), worktree.path, worktree.base_commit
    await git.run(path, "add", "--all")
    if await git.run(path, "status", "--porcelain", "--ignore-submodules=dirty"):
        await git.run(path, "commit", "--quiet", f"--message={message}", config=COMMITTER)
    if not await git.run(path, "diff", "--name-only", base, "HEAD", "--"):
        raise StepError("nothing in the checkout was changed", retry=False)
    sha = await git.run(path, "rev-parse", "HEAD")
    return {"sha": sha, "diff": (await changes(context.service(Git), worktree.repository, base, sha))[0]}


async def push(
    context: StepContext, repository: Repository, worktree: Worktree, branch: str, allowed: Collection[str]
) -> str:
    """Never by force, and no secret but those that are `allowed`. Gives the commit."""
    git, url = context.service(Git), repository.clone_url
    try:
        await git.run(worktree.repository, "check-ref-format", f"refs/heads/{branch}")
    except GitFailed:
        raise StepError(f"{branch!r} cannot name a branch", retry=False) from None
    sha = await (await _git_in(context, worktree)).run(worktree.path, "rev-parse", "HEAD")
    secrets = {name: value for name, value in (await context.service(GitHub).secrets()).items() if name not in allowed}
    with tempfile.TemporaryDirectory() as folder:
        # It borrows the worktree's commits, and none of the settings or refs that an agent may have written there.
        await git.run(scratch := Path(folder), "init", "--quiet", "--bare", "--template=")
        (scratch / "objects/info/alternates").write_text(f"{await git.folder_of(worktree.repository)}/objects\n")
        await _refuse_secrets(git, scratch, f"{worktree.base_commit}..{sha}", secrets)
        login = login_for(url, repository.clone_token)
        try:
            await git.run(scratch, "push", "--quiet", "--", url, f"{sha}:refs/heads/{branch}", config=login)
        except GitFailed as error:
            if "[rejected]" not in str(error):
                raise
            cause = f"the branch {branch} has other commits on GitHub, which this would drop"
            raise StepError(f"{cause}. Delete it there, or push to another", retry=False) from None
    # By this, cleaning up knows that the work is safe.
    await git.run(worktree.repository, "update-ref", f"refs/remotes/stepwell/{sha}", sha)
    return sha


async def _refuse_secrets(git: Git, scratch: Path, commits: str, secrets: Mapping[str, str]) -> None:
    """Looks at each commit's message and added lines, so a secret that a later commit removes counts too."""
    log, added = scratch / "log.patch", scratch / "added"
    options = "--format=format:%w(0,1,1)%B", "--text", "--unified=0", "--diff-merges=first-parent", "--find-renames"
    plain = "--no-ext-diff", "--no-textconv", "--no-color"
    await git.run(scratch, "log", *options, *plain, f"--output={log}", commits, "--")

    def first_found() -> str | None:
        with log.open("rb") as lines, added.open("w+b") as file:
            file.writelines(line for line in lines if line.startswith((b"+", b" ")))
            for name, value in secrets.items():
                file.seek(0)
                if Masker([value]).found_in_file(file):
                    return name
        return None

    if name := await asyncio.to_thread(first_found):
        remedy = "Take it out of them or, if it is meant to be there, list it in `allowSecrets`"
        raise StepError(f"the commits hold the secret {name}, so nothing was pushed. {remedy}", retry=False)
