"""Reading, opening and merging pull requests."""

from contextlib import aclosing
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from ....engine.errors import StepError
from ....engine.jsondata import Json
from .client import GitHubClient, GitHubRefused
from .long_text import TEXT_CHARS, cut

Status: TypeAlias = Literal["draft", "open", "closed", "merged"]

_TITLE_CHARS = 256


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


async def read_pull(client: GitHubClient, number: int, *, commits: bool) -> dict[str, Json]:
    pull = await client.get(f"/pulls/{number}")
    found = summary_of(pull) | {"body": pull.get("body") or ""}
    if commits:
        messages = [one["commit"]["message"] async for one in client.items(f"/pulls/{number}/commits")]
        found["commits"] = [message.partition("\n")[0] for message in messages]
        # GitHub lists no more than 250.
        found["commitsLeftOut"] = max(pull.get("commits", 0) - len(messages), 0)
    return found


async def list_pulls(client: GitHubClient, state: str, limit: int) -> list[Json]:
    found: list[Json] = []
    async with aclosing(client.items("/pulls", state=state, sort="updated", direction="desc")) as pulls:
        async for pull in pulls:
            found.append(summary_of(pull))
            if len(found) == limit:
                break
    return found


async def open_pull(client: GitHubClient, head: str, base: str | None, title: str, body: str, draft: bool) -> Json:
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


async def merge_pull(client: GitHubClient, number: int, sha: str, base: str | None, method: str) -> Json:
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
