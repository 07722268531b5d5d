"""Posting on a pull request once. Each post begins with a hidden marker, which a later attempt looks for."""

import hashlib

from ....engine.errors import StepError
from ....engine.jsondata import Json
from .client import GitHubClient
from .long_text import parts_of


async def post_comment(client: GitHubClient, number: int, text: str, key: str) -> Json:
    return await _post_once(client, f"/issues/{number}/comments", text, key, {})


async def post_review(client: GitHubClient, number: int, text: str, key: str, sha: str | None) -> Json:
    """A review that neither approves nor blocks, of the commit that was read."""
    fields = {"event": "COMMENT"} | ({"commit_id": sha} if sha else {})
    return await _post_once(client, f"/pulls/{number}/reviews", text, key, fields)


async def _post_once(client: GitHubClient, path: str, text: str, key: str, fields: dict[str, str]) -> Json:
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
