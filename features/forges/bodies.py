"""Bodies that read and change pull requests. `repo` and `number` default to `repo_full_name` and `pr_number`."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from ...engine.bodies import body
from ...engine.context import StepContext, StepResult
from ...engine.definition import Key
from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from ..spaces.bodies import SPACE_KEY
from .github.site import TOKEN_SECRET, Repository
from .github.subjects import NUMBER_KEY, REPO_KEY, pull_of, repository_of
from .models import GitHub, Worktree

if TYPE_CHECKING:
    from .github.client import GitHubClient

Sha = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]
Text = Annotated[str, Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]

_PULL, _TOKEN = [REPO_KEY, NUMBER_KEY], [TOKEN_SECRET]


def client_of(repository: Repository) -> "GitHubClient":
    from .github.client import GitHubClient

    return GitHubClient(repository)


@body("github.getPr", reads=_PULL, secrets=_TOKEN)
async def get_pr(
    context: StepContext, repo: str | None = None, number: int | None = None, commits_: bool = False
) -> Json:
    """Reads a pull request and, with `commits`, the subjects of its commits."""
    from .github.pulls import read_pull

    repository, number = await pull_of(context, repo, number)
    return await read_pull(client_of(repository), number, commits=commits_)


@body("github.listPrs", reads=[REPO_KEY], secrets=_TOKEN)
async def list_prs(
    context: StepContext,
    repo: str | None = None,
    state: Literal["open", "closed", "all"] = "open",
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100,
) -> list[Json]:
    """Lists pull requests, the most recently updated first."""
    from .github.pulls import list_pulls

    return await list_pulls(client_of(await repository_of(context, repo)), state, limit)


@body("github.comment", reads=_PULL, secrets=_TOKEN)
async def comment(
    context: StepContext, body: Text, repo: str | None = None, number: int | None = None, key: Key | None = None
) -> str:
    """Comments on a pull request or an issue: once for this step or, with `key`, once for all runs. Gives its URL."""
    from .github.comments import post_comment

    repository, number = await pull_of(context, repo, number)
    text = context.service(GitHub).masked(body)
    return as_text((await post_comment(client_of(repository), number, text, key or context.idempotency_key))["url"])


@body("github.openPr", reads=[REPO_KEY], writes=["pr_url", "head_sha"], secrets=_TOKEN)
async def open_pr(
    context: StepContext,
    head: Text,
    title: Text,
    body: str = "",
    repo: str | None = None,
    base: str | None = None,
    draft: bool = True,
) -> StepResult:
    """Opens a pull request for a branch, or finds the open one. Gives its number."""
    from .github.pulls import open_pull

    client, masked = client_of(await repository_of(context, repo)), context.service(GitHub).masked
    pull = await open_pull(client, head, base, masked(title), masked(body), draft)
    return StepResult(pull["number"], writes={"pr_url": pull["url"], "head_sha": pull["headSha"]})


@body("github.merge", reads=_PULL, secrets=_TOKEN)
async def merge(
    context: StepContext,
    sha: Sha,
    repo: str | None = None,
    number: int | None = None,
    base: str | None = None,
    method: Literal["squash", "merge", "rebase"] = "squash",
) -> Json:
    """Merges a pull request only if its head is still `sha`, and its target still `base`."""
    from .github.pulls import merge_pull

    repository, number = await pull_of(context, repo, number)
    return await merge_pull(client_of(repository), number, sha, base, method)


@body("git.commit", reads=[SPACE_KEY])
async def commit(context: StepContext, message: Text, space_id: str | None = None) -> Json:
    """Commits whatever is uncommitted in a space. Gives {sha, diff}, and fails if the space has no changes at all."""
    from .github.pushing import commit_all

    worktree, message = await _worktree(context, space_id, None), context.service(GitHub).masked(message)
    return await commit_all(context, worktree, message)


@body("github.push", reads=[REPO_KEY, SPACE_KEY], secrets=_TOKEN)
async def push(
    context: StepContext,
    branch: Key,
    repo: str | None = None,
    space_id: str | None = None,
    allow_secrets: list[str] | None = None,
) -> str:
    """Pushes a space's commits to a branch, never by force and not if they hold a secret. Gives the commit."""
    from .github import pushing

    repository = await repository_of(context, repo)
    worktree = await _worktree(context, space_id, repository)
    return await pushing.push(context, repository, worktree, branch, allow_secrets or ())


async def _worktree(context: StepContext, space_id: str | None, repository: Repository | None) -> Worktree:
    if not (space := space_id or context.read(SPACE_KEY)):
        raise StepError("there is no space: put a messaging.createSpace step before this one", retry=False)
    return await context.service(GitHub).worktree(as_text(space), repository)
