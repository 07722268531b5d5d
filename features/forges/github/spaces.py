"""Spaces that check out what is on GitHub: a pull request's head, or a repository's default branch."""

import hashlib
from collections.abc import Awaitable, Callable

from ....engine.context import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ...spaces.git import Git
from ...spaces.models import Space
from ..models import GitHub
from .client import GitHubClient
from .commits import changes, fetch_pull
from .pulls import author_of
from .subjects import pull_of
from .verdicts import LEVEL_BRIEFS, review_level

OpenSpace = Callable[[str | None], Awaitable[Space]]
"""Opens the step's space with no checkout, under this id unless the step names one."""


async def open_pull_space(context: StepContext, open_space: OpenSpace) -> tuple[Space, dict[str, Json]]:
    """Gives the space, and the values of `PULL_KEYS`."""
    github, git, level = context.service(GitHub), context.service(Git), review_level(context.read("review_level"))
    repository, number = await pull_of(context)
    pull = await GitHubClient(repository).get(f"/pulls/{number}")
    clone = github.clone_of(repository, for_pulls=True)
    base, head = await fetch_pull(git, repository, clone, pull)
    # A later attempt may find a newer head, and then needs a space of its own.
    space = await open_space(hashlib.sha256(f"{context.idempotency_key} {head}".encode()).hexdigest()[:16])
    space = await github.check_out(space, repository, clone, head)
    if (await github.worktree(space.id, repository)).base_commit != head:
        raise StepError(f"the space {space.id} holds another commit than #{number}. Leave out `spaceId`", retry=False)
    diff, is_whole = await changes(git, clone, base, head)
    about = f"Title: {pull['title']}\nAuthor: {author_of(pull)}\nInto: {pull['base']['ref']}"
    return space, {
        "pr_external_id": str(pull["id"]),
        "pr_title": pull["title"],
        "pr_url": pull["html_url"],
        "pr_text": f"{about}\n\nDescription:\n{pull.get('body') or '(none)'}\n\n{diff}",
        "pr_diff_whole": is_whole,
        "head_sha": head,
        "base_ref": pull["base"]["ref"],
        "review_level": level,
        "review_level_reporting_brief": LEVEL_BRIEFS[level],
    }


async def open_branch_space(context: StepContext, open_space: OpenSpace, name: str) -> Space:
    """Never from a local copy, whose own commits would go out with the first push."""
    github, git = context.service(GitHub), context.service(Git)
    repository = await github.repository(name)
    clone, branch = github.clone_of(repository, for_pulls=False), repository.default_branch
    await git.fetch(repository.clone_url, clone, token=repository.clone_token)
    if not (commit := await git.commit_of(clone, f"refs/remotes/origin/{branch}" if branch else "refs/stepwell/head")):
        raise StepError(f"{repository.full_name} has no {f'branch {branch}' if branch else 'commits'}", retry=False)
    return await github.check_out(await open_space(None), repository, clone, commit)
