"""Comments and reviews that are posted once. Each begins with a hidden marker, which a later attempt looks for."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ...engine.errors import StepError
from ...engine.jsondata import Json
from .models import GitHubRefused

if TYPE_CHECKING:
    from .client import GitHubClient

TEXT_CHARS = 65_000
"""Leaves room for a marker and a part's heading."""
MOST_PARTS = 5
_NOTE_CHARS = 100


async def post_comment(client: "GitHubClient", number: int, text: str, key: str) -> Json:
    client.need_token()
    path = f"/issues/{number}/comments"
    earlier = [post async for post in client.items(path)]
    return await _post_once(text, key, earlier, lambda body: client.send("POST", path, {"body": body}))


async def post_review(client: "GitHubClient", number: int, text: str, key: str, sha: str | None) -> Json:
    """A review that neither approves nor blocks, of the commit that was read; or a comment, where none can be made."""
    client.need_token()
    path, comments = f"/pulls/{number}/reviews", f"/issues/{number}/comments"
    reviews = [review async for review in client.items(path)]
    can_review = not await _has_pending(client, reviews)

    async def send(body: str) -> Json:
        # After a force-push, GitHub takes no review of the old commit.
        for commit in ([{"commit_id": sha}, {}] if sha else [{}]) if can_review else ():
            try:
                return await client.send("POST", path, {"event": "COMMENT", "body": body, **commit})
            except GitHubRefused as error:
                if error.status != 422:
                    raise
        return await client.send("POST", comments, {"body": body})

    return await _post_once(text, key, [*reviews, *[post async for post in client.items(comments)]], send)


async def _has_pending(client: "GitHubClient", reviews: list[Json]) -> bool:
    """Whether the token's owner has begun a review. GitHub refuses a second, and Gitea would publish their notes."""
    pending = {(review.get("user") or {}).get("login") for review in reviews if review["state"] == "PENDING"}
    try:
        # Gitea shows its admins everyone's.
        return bool(pending) and (not client.is_gitea or await client.own_login() in pending)
    except GitHubRefused:
        return True


async def _post_once(text: str, key: str, earlier: list[Json], send: Callable[[str], Awaitable[Json]]) -> Json:
    if not text.strip():
        raise StepError("there is nothing to post: the text is empty", retry=False)
    parts = {_marker(key, index): part for index, part in enumerate(parts_of(text))}
    posted: dict[str, Json] = {}
    for post in earlier:
        if (marker := (post.get("body") or "").partition("\n")[0].strip()) in parts:
            posted.setdefault(marker, post)
    for marker, part in parts.items():
        if marker not in posted:
            posted[marker] = await send(f"{marker}\n{part}")
    first = posted[next(iter(parts))]
    return {"id": first["id"], "url": first["html_url"], "parts": len(parts)}


def _marker(key: str, index: int) -> str:
    return f"<!-- stepwell {hashlib.sha256(f'{key} {index}'.encode()).hexdigest()[:24]} -->"


def cut(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    kept = _start_of(text, size - _NOTE_CHARS)
    return f"{kept}\n\n[Cut here: {len(text) - len(kept):,} more characters are left out.]"


def parts_of(text: str) -> list[str]:
    """Fits text into posts of GitHub's 65,536 characters, without losing any of it unseen."""
    parts: list[str] = []
    while len(text) > TEXT_CHARS and len(parts) < MOST_PARTS - 1:
        parts.append(_start_of(text, TEXT_CHARS))
        text = text[len(parts[-1]) :]
    parts.append(cut(text, TEXT_CHARS))
    if len(parts) == 1:
        return parts
    return [f"*Part {number} of {len(parts)}*\n\n{part}" for number, part in enumerate(parts, 1)]


def _start_of(text: str, size: int) -> str:
    """Whole lines, unless that would waste half of the room."""
    return text[: text.rfind("\n", size // 2, size) + 1 or size]
