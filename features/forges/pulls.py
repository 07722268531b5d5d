"""Reading, opening and merging pull requests, and posting on one."""

import hashlib
from contextlib import aclosing
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from ...engine.errors import StepError
from ...engine.jsondata import Json
from .models import GitHubRefused, Status

if TYPE_CHECKING:
    from .client import GitHubClient

_TITLE_CHARS = 256
TEXT_CHARS = 65_000
"""Leaves room for a marker and a part's heading."""
MOST_PARTS = 5
_NOTE_CHARS = 100


def status_of(pull: Json) -> Status:
    if pull.get("merged_at"):
        return "merged"
    if pull["state"] == "closed":
        return "closed"
    return "draft" if pull.get("draft") else "open"


def author_of(thing: Json) -> str:
    """GitHub gives no user for an account that has been deleted."""
    return str((thing.get("user") or {}).get("login") or "ghost")


def summary_of(pull: Json) -> dict[str, Json]:
    return {
        "number": pull["number"],
        "title": pull["title"],
        "author": author_of(pull),
        "status": status_of(pull),
        "url": pull["html_url"],
        "labels": [label["name"] for label in pull.get("labels") or ()],
        "reviewers": [user["login"] for user in pull.get("requested_reviewers") or ()],
        "head": pull["head"]["ref"],
        "headSha": pull["head"]["sha"],
        "base": pull["base"]["ref"],
        "createdAt": pull["created_at"],
        "updatedAt": pull["updated_at"],
        "idleDays": max((datetime.now(UTC) - datetime.fromisoformat(pull["updated_at"])).days, 0),
    }


async def read_pull(client: "GitHubClient", number: int, *, commits: bool) -> dict[str, Json]:
    pull = await client.get(f"/pulls/{number}")
    found = summary_of(pull) | {"body": pull.get("body") or ""}
    if commits:
        messages = [one["commit"]["message"] async for one in client.items(f"/pulls/{number}/commits")]
        found["commits"] = [message.partition("\n")[0] for message in messages]
        # GitHub lists no more than 250.
        found["commitsLeftOut"] = max(pull.get("commits", 0) - len(messages), 0)
    return found


async def list_pulls(client: "GitHubClient", state: str, limit: int) -> list[Json]:
    found: list[Json] = []
    async with aclosing(client.items("/pulls", state=state, sort="updated", direction="desc")) as pulls:
        async for pull in pulls:
            found.append(summary_of(pull))
            if len(found) == limit:
                break
    return found


async def open_pull(client: "GitHubClient", head: str, base: str | None, title: str, body: str, draft: bool) -> Json:
    """If one is open for that branch already, it is that one."""
    repository = client.repository
    base = base or repository.default_branch or (await client.get(""))["default_branch"]
    owner = repository.full_name.partition("/")[0]
    if earlier := [pull async for pull in client.items("/pulls", state="open", head=f"{owner}:{head}", base=base)]:
        return summary_of(earlier[0])
    title = " ".join(title.split())
    title = title if len(title) <= _TITLE_CHARS else f"{title[: _TITLE_CHARS - 1]}…"
    wanted = {"title": title, "body": cut(body, TEXT_CHARS), "head": head, "base": base, "draft": draft}
    return summary_of(await client.send("POST", "/pulls", wanted))


async def merge_pull(client: "GitHubClient", number: int, sha: str, base: str | None, method: str) -> Json:
    pull = await client.get(f"/pulls/{number}")
    moved = StepError(f"#{number} is no longer at {sha[:12]}, so it was not merged. Review it again", retry=False)
    if pull["head"]["sha"] != sha:
        raise moved
    if base and pull["base"]["ref"] != base:
        raise StepError(f"#{number} now targets {pull['base']['ref']}, not {base}, so it was not merged", retry=False)
    commit = pull.get("merge_commit_sha")
    if status_of(pull) != "merged":
        try:
            commit = (await client.send("PUT", f"/pulls/{number}/merge", {"sha": sha, "merge_method": method}))["sha"]
        except GitHubRefused as error:
            raise moved if error.status == 409 else error from None
    return {"merged": True, "sha": commit, "headSha": sha, "url": pull["html_url"]}


async def post_comment(client: "GitHubClient", number: int, text: str, key: str) -> Json:
    return await _post_once(client, f"/issues/{number}/comments", text, key, {})


async def post_review(client: "GitHubClient", number: int, text: str, key: str, sha: str | None) -> Json:
    """A review that neither approves nor blocks, of the commit that was read."""
    fields = {"event": "COMMENT"} | ({"commit_id": sha} if sha else {})
    return await _post_once(client, f"/pulls/{number}/reviews", text, key, fields)


async def _post_once(client: "GitHubClient", path: str, text: str, key: str, fields: dict[str, str]) -> Json:
    """Each post begins with a hidden marker, which a later attempt looks for."""
    if not text.strip():
        raise StepError("there is nothing to post: the text is empty", retry=False)
    client.need_token()
    parts = {_marker(key, index): part for index, part in enumerate(parts_of(text))}
    posted: dict[str, Json] = {}
    async for earlier in client.items(path):
        if (marker := (earlier.get("body") or "").partition("\n")[0].strip()) in parts:
            posted.setdefault(marker, earlier)
    for marker, part in parts.items():
        if marker not in posted:
            posted[marker] = await client.send("POST", path, {**fields, "body": f"{marker}\n{part}"})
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
