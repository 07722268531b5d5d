"""Keeping Stepwell's own bare clones from filling the disk."""

import asyncio
import shutil
import time
from pathlib import Path

from sqlalchemy import Connection, select

from ...activities.context import WorkerContext
from ...control.services import Services
from ...engine.errors import StepError
from ..forges.github.commits import forget_old_pulls
from .git import FETCHED, Git
from .tables import worktrees

_KEEP_SECONDS = 7 * 86_400


async def tidy_clones(services: Services, context: WorkerContext) -> list[str]:
    """Removes the clones that nothing needs, and gives them. The others lose what nothing in them needs."""
    git, folder = context.service(Git), services.settings.home / "repos" / context.workspace_id
    bin_, removed, since = folder / ".removing", [], time.time() - _KEEP_SECONDS
    for clone in sorted([*folder.glob("*.git"), *folder.glob("github/*.git"), *folder.glob("pulls/*.git")]):
        async with git.turn_at(clone):
            try:
                if not await _is_needed(services, git, clone, since):
                    # In one move, so that a crash leaves no half of a clone for the next fetch to trust.
                    bin_.mkdir(exist_ok=True)
                    clone.rename(bin_ / str(time.time_ns()))
                    removed.append(str(clone))
                    context.log(f"Removed {clone}")
                else:
                    only_if_due = () if await forget_old_pulls(git, clone, since) else ("--auto",)
                    config = {"gc.auto": "1000", "gc.autoDetach": "false"}
                    await git.run(clone, "gc", "--quiet", *only_if_due, config=config)
            except (StepError, OSError) as error:
                context.log(f"Kept {clone} as it is: {error}")
    await asyncio.to_thread(shutil.rmtree, bin_, ignore_errors=True)
    return removed


async def _is_needed(services: Services, git: Git, clone: Path, since: float) -> bool:
    """A fresh fetch counts, since its run may be about to add a worktree. A branch or a stash may be the only copy."""
    if (mark := clone / FETCHED).exists() and mark.stat().st_mtime > since:
        return True
    if any(clone.glob("worktrees/*")) or await services.database.read(_has_worktree, clone):
        return True
    return bool(await git.run(clone, "--git-dir=.", "for-each-ref", "--count=1", "refs/heads", "refs/stash"))


def _has_worktree(connection: Connection, clone: Path) -> bool:
    return connection.scalar(select(worktrees.c.path).filter_by(repository=str(clone)).limit(1)) is not None
