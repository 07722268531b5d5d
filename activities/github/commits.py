"""Commits to and from GitHub. The token is given only to git commands that run in a repository no agent works in."""

import re
import tempfile
from pathlib import Path

from ...engine.errors import StepError
from ...engine.jsondata import Json
from ..agents.git import Git, GitFailed, login_for
from .long_text import cut
from .site import Repository

DIFF_CHARS = 120_000
_FILE_LIST_CHARS = 20_000
_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_AUTHOR = {"user.name": "Stepwell", "user.email": "stepwell@localhost", "commit.gpgSign": "false"}

# A pull request's own .gitattributes could name a filter of this machine's, or hide a file from a diff or a search.
_ATTRIBUTES = "* -filter !diff\n"
# Coding agents start the programs that these name, as soon as they open a folder. They are in the diff all the same.
_AGENT_SETTINGS = (".claude", ".codex", ".cursor", ".gemini", ".opencode", ".mcp.json", "opencode.json*")


async def fetch_pull(git: Git, repository: Repository, clone: Path, pull: Json) -> tuple[str, str]:
    """Gives the commit that it branched from, and its head. By their ids, so a push meanwhile changes nothing."""
    base, head = commits = pull["base"]["sha"], pull["head"]["sha"]
    if not all(map(_SHA.fullmatch, commits)):
        raise StepError("GitHub's answer names no commits", retry=False)
    refspecs = (f"+{sha}:refs/stepwell/commits/{sha}" for sha in {base, head})
    await git.fetch(repository.clone_url, clone, *refspecs, token=repository.clone_token)
    async with git.turn_at(clone):
        if not (clone / "info" / "attributes").exists():
            await _disarm(git, clone)
    try:
        return await git.run(clone, "merge-base", base, head), head
    except GitFailed:
        return base, head


async def _disarm(git: Git, clone: Path) -> None:
    """Every worktree of the clone inherits this."""
    (clone / "info").mkdir(exist_ok=True)
    any_case = (re.sub("[a-z]", lambda found: f"[{found[0]}{found[0].upper()}]", name) for name in _AGENT_SETTINGS)
    (clone / "info" / "sparse-checkout").write_text("/*\n" + "".join(f"!{name}\n" for name in any_case))
    # A link is checked out as a file that holds its target, so that no program follows one out of the checkout.
    for setting in ("core.sparseCheckout true", "core.sparseCheckoutCone false", "core.symlinks false"):
        await git.run(clone, "config", *setting.split())
    (clone / "info" / "attributes").write_text(_ATTRIBUTES)


async def changes(git: Git, folder: Path, base: str, head: str) -> tuple[str, bool]:
    """The changed files and the diff, as a prompt can hold them; and whether that is all of it."""
    diff = "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--find-renames"
    plain = {"core.quotePath": "false"}
    files = await git.run(folder, *diff, "--name-status", base, head, "--", config=plain)
    with tempfile.TemporaryDirectory() as scratch:
        # Through a file, since its size is the author's choice.
        patch = Path(scratch, "patch")
        await git.run(folder, *diff, f"--output={patch}", base, head, "--", config=plain)
        with patch.open(encoding="utf-8", errors="replace", newline="") as file:
            shown, is_whole = file.read(DIFF_CHARS), not file.read(1)
    note = "" if is_whole else "\n[The diff is cut here. Read the other changed files in the checkout.]"
    files = cut(files.encode(errors="replace").decode(), _FILE_LIST_CHARS)
    return f"Changed files:\n{files}\n\nDiff:\n{shown}{note}", is_whole


async def commit_all(git: Git, worktree: Path, base: str, message: str) -> dict[str, Json]:
    await git.run(worktree, "add", "--all")
    if await git.run(worktree, "status", "--porcelain", "--ignore-submodules=dirty"):
        await git.run(worktree, "commit", "--quiet", f"--message={message}", config=_AUTHOR)
    if not await git.run(worktree, "diff", "--name-only", base, "HEAD", "--"):
        raise StepError("nothing in the checkout was changed", retry=False)
    sha = await git.run(worktree, "rev-parse", "HEAD")
    return {"sha": sha, "diff": (await changes(git, worktree, base, sha))[0]}


async def push(git: Git, repository: Repository, worktree: Path, branch: str) -> str:
    """Never by force. Gives the commit."""
    try:
        await git.run(worktree, "check-ref-format", f"refs/heads/{branch}")
    except GitFailed:
        raise StepError(f"{branch!r} cannot name a branch", retry=False) from None
    sha = await git.run(worktree, "rev-parse", "HEAD")
    objects = await git.run(worktree, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    url = repository.clone_url
    with tempfile.TemporaryDirectory() as scratch:
        # It borrows the worktree's commits, and none of the settings that an agent may have written there.
        await git.run(Path(scratch), "init", "--quiet", "--bare", "--template=")
        Path(scratch, "objects", "info", "alternates").write_text(f"{objects}\n")
        login = login_for(url, repository.clone_token)
        try:
            await git.run(Path(scratch), "push", "--quiet", "--", url, f"{sha}:refs/heads/{branch}", config=login)
        except GitFailed as error:
            if "[rejected]" not in str(error):
                raise
            cause = f"the branch {branch} has other commits on GitHub, which this would drop"
            raise StepError(f"{cause}. Delete it there, or push to another", retry=False) from None
    # By this, cleaning up knows that the work is safe.
    await git.run(worktree, "update-ref", f"refs/remotes/stepwell/{sha}", sha)
    return sha
