"""From news of a pull request to events, and asking GitHub for that news where it cannot reach this machine.

The webhook and polling both come through here, and a change is compared with what is stored. So what arrives twice, by
either way or out of order, is announced once.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from ...control.events.emitting import Emitted, emit
from ...control.services import Services
from ...engine.durations import parse_duration
from ...engine.errors import StepError
from ...engine.jsondata import Json
from ...engine.results import failure_of, shorten
from ...store.database import advisory_lock
from ...store.due import is_due
from ..spaces.tables import Repo, all_repos
from . import tables
from .client import GitHubClient
from .models import Status, utc
from .people import People
from .pulls import author_of, latest_first, status_of
from .service import is_on_github, repository_named
from .tables import Poll, StoredPull

STATUS_CHANGED = "PullRequestStatusChanged"

_LONGEST_POLL = 300
_AT_ONCE = 4


class Pull(BaseModel):
    number: int = Field(ge=1, lt=2**62)
    status: Status
    updated_at: str = Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
    title: str
    author: str
    url: str
    head_sha: str
    is_outsiders: bool = False
    """Found out only for one that has just been opened."""


def pull_from(data: Json) -> Pull:
    return Pull(
        number=data["number"],
        status=status_of(data),
        updated_at=utc(data["updated_at"]),
        title=data["title"],
        author=author_of(data),
        url=data["html_url"],
        head_sha=data["head"]["sha"],
    )


def _order(pull: Pull | StoredPull) -> tuple[str, int]:
    """GitHub's times are whole seconds. Within one, a pull request is taken to move forward."""
    return pull.updated_at, get_args(Status).index(pull.status)


@dataclass
class PullEvents:
    """For one repository, within one transaction."""

    connection: Connection
    services: Services
    repo: Repo
    at_once: bool = False
    emitted: list[tuple[str, Emitted]] = field(default_factory=list)

    def __post_init__(self) -> None:
        # One lock for the workspace, since several topics' locks are then taken in any order.
        advisory_lock(self.connection, "pull requests", self.repo.workspace_id)
        self._place = self.repo.workspace_id, self.repo.full_name.lower()

    def stored(self, pull: Pull) -> StoredPull | None:
        return tables.stored_pull(self.connection, *self._place, pull.number)

    def remember(self, pull: Pull) -> None:
        """Remembers how it stands, unless it is known, and announces nothing."""
        tables.save_pull(self.connection, self._row(pull), replace=False)

    def update(self, pull: Pull, was: Status | None) -> None:
        """`was` is its status before, if none is stored; None says that it has just been opened."""
        known = self.stored(pull)
        is_stale = known and _order(pull) < _order(known)
        status = known.status if known and is_stale else pull.status
        if was is None and pull.is_outsiders and status in ("draft", "open"):
            self._emit("ExternalPrDetected", pull, once="opened")
        if is_stale:
            return
        before = known.status if known else was
        tables.save_pull(self.connection, self._row(pull), replace=True)
        if status == before:
            return
        if before in (None, "draft") and status in ("open", "merged"):
            self._emit("PullRequestPublished", pull, once="published")
        self._emit(STATUS_CHANGED, pull, status=status)
        if status == "merged":
            self._emit("PrMerged", pull, once="merged")

    def approve(self, pull: Pull, review: Json) -> None:
        about = {"status": "approved", "reviewer": author_of(review), "head_sha": review["commit_id"]}
        self._emit(STATUS_CHANGED, pull, once=f"review {int(review['id'])}", **about)

    def _row(self, pull: Pull) -> StoredPull:
        return StoredPull(*self._place, pull.number, pull.status, pull.updated_at)

    def _emit(self, event: str, pull: Pull, once: str | None = None, **more: str) -> None:
        workspace, full_name = self.repo.workspace_id, self.repo.full_name
        owner, _, name = full_name.partition("/")
        payload = {
            "workspace_id": workspace,
            "repo_full_name": full_name,
            "repo_owner": owner,
            "repo_name": name,
            "pr_id": f"{full_name}#{pull.number}",
            "pr_number": pull.number,
            "pr_title": pull.title,
            "pr_url": pull.url,
            "author": pull.author,
            "head_sha": pull.head_sha,
            **more,
        }
        key = once and f"github {full_name.lower()}#{pull.number} {once}"
        emitted = emit(self.connection, self.services, workspace, event, payload, attempt_key=key, at_once=self.at_once)
        if not emitted.duplicate:
            self.emitted.append((event, emitted))


@dataclass
class _Changes:
    seen_until: str
    baseline: list[Pull] = field(default_factory=list)
    changed: list[tuple[Pull, Json, list[Json]]] = field(default_factory=list)
    """Oldest first, each with all that GitHub says of it and its new approvals."""


async def poll_due(services: Services) -> bool:
    """Whether any workspace polls."""
    if not (polling := await services.database.read(tables.polling_workspaces)):
        return False
    due, gone = await services.database.read(_due, polling)
    for workspace, name in gone:
        await services.database.write(tables.delete_polls, workspace, name)
    slots = asyncio.Semaphore(_AT_ONCE)

    async def poll_in_a_slot(repo: Repo, seconds: float) -> None:
        async with slots:
            await _poll(services, repo, seconds)

    await asyncio.gather(*(poll_in_a_slot(*one) for one in due))
    return True


def _due(connection: Connection, polling: Sequence[str]) -> tuple[list[tuple[Repo, float]], list[tuple[str, str]]]:
    """The repositories to look at, each with its interval; and the polls of those that are registered no more."""
    due, gone = [], []
    for workspace in polling:
        settings = tables.settings_of(connection, workspace)
        polls = {poll.repo: poll for poll in tables.polls_of(connection, workspace)}
        for repo in all_repos(connection, workspace):
            if settings.poll_every and is_on_github(repo, settings):
                poll, seconds = polls.pop(repo.full_name.lower(), None), parse_duration(settings.poll_every)
                if not poll or is_due(poll.next_at, seconds if poll.error is None else tables.longest_wait(seconds)):
                    due.append((repo, seconds))
        gone += [(workspace, name) for name in polls]
    return due, gone


async def _poll(services: Services, repo: Repo, seconds: float) -> None:
    claim = await services.database.write(tables.claim_poll, repo.workspace_id, repo.full_name.lower(), seconds)
    if not claim:
        return
    try:
        repository = await services.database.read(repository_named, services.vault, repo.workspace_id, repo.id)
        client = GitHubClient(repository, wait_for_rate_limit=False)
        async with asyncio.timeout(_LONGEST_POLL):
            found = await (_baseline(client) if claim.seen_until is None else _changes(client, claim.seen_until))
    except (StepError, TimeoutError, KeyError, TypeError, ValueError) as error:
        failure = failure_of(error)
        next_at = time.time() + min(max(seconds, failure.retry_after), tables.longest_wait(seconds))
        await services.database.write(tables.fail_poll, claim, shorten(failure.message), next_at)
    else:
        await services.transact(_store, services, repo, claim, found)


async def _baseline(client: GitHubClient) -> _Changes:
    """The first poll only records each status, so that a repository's past sets nothing off."""
    latest = [pull_from(data) for data in await _updated_since(client, None)]
    seen_until = latest[0].updated_at if latest else ""
    still_open = [pull_from(data) async for data in client.items("/pulls", state="open")]
    return _Changes(seen_until, [*latest, *(pull for pull in still_open if pull.updated_at <= seen_until)])


async def _changes(client: GitHubClient, since: str) -> _Changes:
    found, people = _Changes(since), People(client)
    for data in reversed(await _updated_since(client, since)):
        pull, approvals = pull_from(data), []
        if utc(data["created_at"]) >= since and pull.status in ("draft", "open"):
            pull.is_outsiders = await people.is_outsiders(data)
        if pull.status == "open" and pull.updated_at > since:
            reviews = [review async for review in client.items(f"/pulls/{pull.number}/reviews")]
            new = (review for review in reviews if review.get("submitted_at") and utc(review["submitted_at"]) >= since)
            approvals = [review for review in new if await people.approves(review)]
        found.changed.append((pull, data, approvals))
        found.seen_until = max(found.seen_until, pull.updated_at)
    return found


def _status_before(events: PullEvents, pull: Pull, data: Json, since: str) -> Status | None:
    """All that were open at the first poll are stored, so an old one that is not was closed then."""
    created_at = utc(data["created_at"])
    if created_at > since or (created_at == since and not events.stored(pull)):
        return None
    return pull.status if data.get("closed_at") and utc(data["closed_at"]) < since else "closed"


async def _updated_since(client: GitHubClient, since: str | None) -> list[Json]:
    """Newest first. With no time, those of the last second in which there was a change."""
    found = []
    async with aclosing(latest_first(client, "all")) as pulls:
        async for data in pulls:
            since = utc(data["updated_at"]) if since is None else since
            if utc(data["updated_at"]) < since:
                break
            found.append(data)
    return found


def _store(connection: Connection, services: Services, repo: Repo, claim: Poll, found: _Changes) -> None:
    if not tables.finish_poll(connection, claim, found.seen_until):
        return
    events = PullEvents(connection, services, repo)
    for pull in found.baseline:
        events.remember(pull)
    for pull, data, approvals in found.changed:
        events.update(pull, _status_before(events, pull, data, claim.seen_until or ""))
        for review in approvals:
            events.approve(pull, review)
