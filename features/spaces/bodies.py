"""Bodies that open a space and post in one."""

import asyncio
from collections.abc import Iterator
from datetime import UTC, datetime

from ...bodies.subjects import also_writing
from ...engine.bodies import Settings, body
from ...engine.context import StepContext, StepResult
from ...engine.definition import Count, Identifier, Key
from ...engine.errors import Fault, StepError
from ...engine.jsondata import Json, as_text
from ..agents.spec import Mode
from ..forges.github.site import TOKEN_SECRET
from ..forges.github.subjects import NUMBER_KEY, PULL_KEYS, REPO_KEY
from . import slack
from .models import Space, Spaces

SPACE_KEY = "pipeline_space_id"


def _space_keys(settings: Settings) -> Iterator[str]:
    yield SPACE_KEY
    if settings.get("createConversation"):
        yield "pipeline_conversation_id"
    if settings.get("pr"):
        yield from PULL_KEYS
    if any(settings.get(name) for name in ("repoIds", "allRepos", "pr", "github", "spaceId", "awaitReady")):
        yield "space_repo_paths"
        yield as_text(settings.get("pathOutputKey") or "repo_local_path")


def _check_space(settings: Settings) -> Iterator[Fault]:
    if "{{" in as_text(settings.get("pathOutputKey")):
        yield Fault(("pathOutputKey",), "`pathOutputKey` cannot be a template.", "Write the key itself.")
    if settings.get("pr") and settings.get("github"):
        yield Fault(("github",), "`pr` and `github` each say what to check out.", "Remove one.")


@body(
    "messaging.createSpace",
    reads=lambda settings: (REPO_KEY, NUMBER_KEY, "review_level") if settings.get("pr") else (),
    writes=_space_keys,
    check=_check_space,
    secrets=lambda settings: [TOKEN_SECRET] if settings.get("pr") or settings.get("github") else [],
)
async def create_space(
    context: StepContext,
    repo_ids: list[str] | str | None = None,
    all_repos: bool = False,
    pr: bool = False,
    github: Key | None = None,
    mode: Mode | None = None,
    space_id: Identifier | None = None,
    space_name: str | None = None,
    agent_ids: list[Identifier] | None = None,
    create_conversation: bool = False,
    conversation_title: Key | None = None,
    await_ready: bool = True,
    ready_timeout_ms: Count | None = None,
    path_output_key: Key = "repo_local_path",
) -> StepResult:
    """Opens a conversation, with a git worktree of each repository. Only the mode `chat` may write. Gives its id.

    With `pr`, its one worktree is the head of the run's pull request; with `github`, that repository's default branch.
    """
    named = [name.strip() for name in ([repo_ids] if isinstance(repo_ids, str) else repo_ids or ()) if name.strip()]
    spaces, agents = context.service(Spaces), agent_ids or []
    values: dict[str, Json] = {}

    async def open_bare(own_id: str | None) -> Space:
        return await spaces.open(space_id or own_id, space_name, mode, agents, [], False)

    try:
        async with asyncio.timeout(ready_timeout_ms and ready_timeout_ms / 1000):
            if pr:
                from ..forges.github.spaces import open_pull_space

                space, values = await open_pull_space(context, open_bare)
            elif github:
                from ..forges.github.spaces import open_branch_space

                space = await open_branch_space(context, open_bare, github)
            else:
                space = await spaces.open(space_id, space_name, mode, agents, named, all_repos)
    except TimeoutError:
        raise StepError(f"the checkout was not ready after {ready_timeout_ms} ms, its `readyTimeoutMs`") from None
    paths = {name: str(path) for name, path in space.checkouts.items()}
    values |= {
        "pipeline_conversation_id": conversation_title or context.step.label or context.step.id,
        "space_repo_paths": paths,
    }
    if not context.step.output_key:
        values[SPACE_KEY] = space.id
    if len(paths) == 1:
        [values[path_output_key]] = paths.values()
    declared = set(_space_keys(context.step.settings)) - {context.step.output_key}
    return StepResult(space.id, writes={key: value for key, value in values.items() if key in declared})


def _post_reads(settings: Settings) -> list[str]:
    return [
        *(() if "spaceId" in settings else ("space_id", SPACE_KEY)),
        *(() if "content" in settings else ("content",)),
    ]


@body(
    "messaging.postSpace",
    reads=_post_reads,
    writes=["posted_space_id", "posted_at"],
    idempotent=lambda settings: not settings.get("slack"),
)
async def post_space(
    context: StepContext,
    content: Json = None,
    space_id: str | None = None,
    conversation_title: Key | None = None,
    slack_: bool = False,
    webhook_secret: Identifier = slack.WEBHOOK_SECRET,
) -> StepResult:
    """Posts in a space and, with `slack`, to a Slack-compatible webhook. Gives the space's id."""
    settings = context.step.settings
    content = content if "content" in settings else context.read("content")
    target = space_id if "spaceId" in settings else context.read("space_id") or context.read(SPACE_KEY)
    if content is None or not (text := as_text(content)).strip():
        raise StepError("there is nothing to post: give the step `content`", retry=False)
    if not target and not slack_:
        raise StepError("there is no space to post in: give the step `spaceId`, or `slack: true`", retry=False)
    url = await asyncio.to_thread(context.secret, webhook_secret) if slack_ else None
    shown = await context.service(Spaces).post(as_text(target) if target else None, conversation_title, text)
    if url:
        await slack.send(url, slack.escaped(shown))
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return also_writing(context, target, posted_space_id=target, posted_at=now)
