"""A pull request's commits, fetched into a clone of Stepwell's own, and their diff."""

import re
import tempfile
import time
from pathlib import Path

from ....engine.errors import StepError
from ....engine.jsondata import Json
from ...spaces.git import Git, GitFailed
from .long_text import cut
from .site import Repository

DIFF_CHARS = 120_000
_FILE_LIST_CHARS = 20_000
_SHA = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_REFS = "refs/stepwell/commits/"
"""Each is named by when it was fetched, and its commit."""
_FETCHED_AT = re.compile(r"/([0-9]+)-")

# A pull request's own .gitattributes could name a filter of this machine's, or hide a file from a diff or a search.
_ATTRIBUTES = "* -filter !diff\n"
# Coding agents start the programs that these name, as soon as they open a folder. They are in the diff all the same.
_AGENT_SETTINGS = (".claude", ".codex", ".cursor", ".gemini", ".opencode", ".mcp.json", "opencode.json*")


async def fetch_pull(git: Git, repository: Repository, clone: Path, pull: Json) -> tuple[str, str]:
    """Gives the commit that it branched from, and its head. By their ids, so a push meanwhile changes nothing."""
    base, head = commits = pull["base"]["sha"], pull["head"]["sha"]
    if not all(map(_SHA.fullmatch, commits)):
        raise StepError("GitHub's answer names no commits", retry=False)
    refspecs = (f"+{sha}:{_REFS}{int(time.time())}-{sha}" for sha in {base, head})
    await git.fetch(repository.clone_url, clone, *refspecs, token=repository.clone_token)
    async with git.turn_at(clone):
        if not (clone / "info" / "attributes").exists():
            await _disarm(git, clone)
    try:
        return await git.run(clone, "merge-base", base, head), head
    except GitFailed:
        return base, head


async def forget_old_pulls(git: Git, clone: Path, since: float) -> bool:
    """Whether there were any. A worktree keeps its own commit."""
    names = (await git.run(clone, "for-each-ref", "--format=%(refname)", _REFS)).split()
    old = [name for name in names if not (when := _FETCHED_AT.search(name)) or int(when[1]) < since]
    for name in old:
        await git.run(clone, "update-ref", "-d", name)
    return bool(old)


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
    plain = {"core.quotePath": "false", "core.useReplaceRefs": "false"}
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
