"""What a delivery from GitHub or Gitea says, filled in with what only the forge's API can tell."""

from dataclasses import dataclass, field

from ...engine.jsondata import Json
from .client import GitHubClient
from .events import Pull, pull_from
from .models import Status
from .people import People
from .pulls import author_of, is_draft_title

# What a pull request was before each action that changes its status.
_BEFORE: dict[str, Status | None] = {
    "opened": None,
    "ready_for_review": "draft",
    "converted_to_draft": "open",
    "closed": "open",
    "reopened": "closed",
}
_GITEA_REVIEWS = {
    "pull_request_approved": "APPROVED",
    "pull_request_rejected": "REQUEST_CHANGES",
    "pull_request_comment": "COMMENT",
}
EVENTS = ("pull_request", "pull_request_review", *_GITEA_REVIEWS)


@dataclass
class News:
    change: tuple[Pull, Status | None] | None = None
    """A pull request, and its status before."""
    approvals: list[tuple[Pull, Json]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())


async def news_in(client: GitHubClient, event: str, payload: Json) -> News:
    news, people, action = News(), People(client), payload.get("action")
    if event == "pull_request":
        pull = pull_from(data := payload["pull_request"])
        if action in _BEFORE:
            pull.is_outsiders = action == "opened" and await people.is_outsiders(data)
            news.change = pull, _BEFORE[action]
        elif client.is_gitea and action == "edited" and pull.status in ("draft", "open"):
            title = ((payload.get("changes") or {}).get("title") or {}).get("from")
            if title is not None:
                news.change = pull, "draft" if is_draft_title(title) else "open"
    for review in await _reviews_in(client, event, payload):
        if await people.approves(review):
            approval = {"id": int(review["id"]), "commit_id": review["commit_id"], "user": dict(review["user"] or {})}
            news.approvals.append((pull_from(payload["pull_request"]), approval))
    return news


async def _reviews_in(client: GitHubClient, event: str, payload: Json) -> list[Json]:
    if event == "pull_request_review" and payload.get("action") == "submitted":
        return [payload["review"]]
    if event not in _GITEA_REVIEWS or payload.get("action") != "reviewed":
        return []
    # Gitea does not say which review it is, so it is the sender's last one of that kind with that text.
    wanted = _GITEA_REVIEWS[event], payload["sender"]["login"], payload["review"]["content"]
    reviews = client.items(f"/pulls/{int(payload['pull_request']['number'])}/reviews")
    return [review async for review in reviews if (review["state"], author_of(review), review["body"]) == wanted][-1:]
