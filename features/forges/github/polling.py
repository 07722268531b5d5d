"""Asking GitHub what has changed, for a machine that GitHub cannot reach."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from ....control.services import Services
from ....engine.durations import parse_duration
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....engine.results import failure_of, shorten
from ....store.database import insert
from ...spaces import repo_rows as repos
from ...spaces.repo_rows import Repo
from ..service import is_on_github, repository_named, settings_of
from ..tables import github_polls, github_settings
from .announcing import Announcer, Pull, is_approval, pull_from
from .client import GitHubClient
from .pulls import Status
from .site import Repository

_LONGEST_POLL = 300
_AT_ONCE = 4


@dataclass
class _Changes:
    seen_until: str
    standing: list[Pull] = field(default_factory=list)
    changed: list[tuple[Pull, Json, list[Json]]] = field(default_factory=list)
    """Oldest first, each with all that GitHub says of it and its new approvals."""


def polls_of(connection: Connection, workspace: str) -> Sequence[Row[Any]]:
    return connection.execute(select(github_polls).filter_by(workspace_id=workspace).order_by("repo")).all()


async def poll_due(services: Services) -> bool:
    """Whether any workspace polls."""
    if not (polling := await services.database.read(_polling_workspaces)):
        return False
    due, gone = await services.database.read(_due, polling)
    for place in gone:
        await services.database.write(_forget, place)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(repo: Repo, seconds: float) -> None:
        async with turns:
            await _poll(services, repo, seconds)

    await asyncio.gather(*(in_turn(*one) for one in due))
    return True


def _polling_workspaces(connection: Connection) -> Sequence[str]:
    query = select(github_settings.c.workspace_id).where(github_settings.c.poll_every.is_not(None))
    return connection.scalars(query).all()


def _due(connection: Connection, polling: Sequence[str]) -> tuple[list[tuple[Repo, float]], list[dict[str, str]]]:
    """The repositories to look at, each with its interval; and the polls of those that are registered no more."""
    due, gone = [], []
    for workspace in polling:
        settings = settings_of(connection, workspace)
        next_at = {poll.repo: poll.next_at for poll in polls_of(connection, workspace)}
        for repo in repos.all_repos(connection, workspace):
            if (
                settings.poll_every
                and is_on_github(repo, settings)
                and next_at.pop(repo.full_name.lower(), 0) <= time.time()
            ):
                due.append((repo, parse_duration(settings.poll_every)))
        gone += [{"workspace_id": workspace, "repo": name} for name in next_at]
    return due, gone


def _forget(connection: Connection, place: dict[str, str]) -> None:
    connection.execute(delete(github_polls).filter_by(**place))


async def _poll(services: Services, repo: Repo, seconds: float) -> None:
    place = {"workspace_id": repo.workspace_id, "repo": repo.full_name.lower()}
    if not (claim := await services.database.write(_claim, place, seconds)):
        return
    try:
        client = GitHubClient(await services.database.read(_repository, services, repo), patient=False)
        async with asyncio.timeout(_LONGEST_POLL):
            found = await (_standing(client) if claim.seen_until is None else _changes(client, claim.seen_until))
    except (StepError, TimeoutError, KeyError, TypeError, ValueError) as error:
        failure = failure_of(error)
        failed = {"error": shorten(failure.message), "next_at": time.time() + max(seconds, failure.retry_after)}
        await services.database.write(
            lambda c: c.execute(update(github_polls).filter_by(**place).values(failed)).close()
        )
    else:
        await services.transact(_take, services, repo, {**place, "seen_until": claim.seen_until}, found)


def _claim(connection: Connection, place: dict[str, str], seconds: float) -> Row[Any] | None:
    """Of several processes, one gets each turn."""
    now = time.time()
    statement = insert(connection, github_polls).values(**place, next_at=now + seconds)
    taking = statement.on_conflict_do_update(
        index_elements=github_polls.primary_key, set_={"next_at": now + seconds}, where=github_polls.c.next_at <= now
    )
    return connection.execute(taking.returning(github_polls)).first()


def _repository(connection: Connection, services: Services, repo: Repo) -> Repository:
    def secret(name: str) -> str | None:
        return services.vault.get_secrets(connection, repo.workspace_id, [name]).get(name)

    return repository_named(connection, repo.workspace_id, repo.id, secret)


async def _standing(client: GitHubClient) -> _Changes:
    """The first look finds how things stand, so that a repository's past sets nothing off."""
    latest = [pull_from(data) for data in await _updated_since(client, None)]
    seen_until = latest[0].updated_at if latest else ""
    still_open = [pull_from(data) async for data in client.items("/pulls", state="open")]
    return _Changes(seen_until, [*latest, *(pull for pull in still_open if pull.updated_at <= seen_until)])


async def _changes(client: GitHubClient, since: str) -> _Changes:
    found = _Changes(since)
    for data in reversed(await _updated_since(client, since)):
        pull, approvals = pull_from(data), []
        if pull.updated_at > since and pull.status == "open":
            reviews = [review async for review in client.items(f"/pulls/{pull.number}/reviews")]
            approvals = [review for review in reviews if is_approval(review) and review["submitted_at"] >= since]
        found.changed.append((pull, data, approvals))
        found.seen_until = max(found.seen_until, pull.updated_at)
    return found


def _status_before(announcer: Announcer, pull: Pull, data: Json, since: str) -> Status | None:
    """All that were open at the first look are stored, so an old one that is not was closed then."""
    if data["created_at"] > since or (data["created_at"] == since and not announcer.stored(pull)):
        return None
    return pull.status if data.get("closed_at") and data["closed_at"] < since else "closed"


async def _updated_since(client: GitHubClient, since: str | None) -> list[Json]:
    """Newest first. With no time, those of the last second in which there was a change."""
    found = []
    async with aclosing(client.items("/pulls", state="all", sort="updated", direction="desc")) as pulls:
        async for data in pulls:
            since = data["updated_at"] if since is None else since
            if data["updated_at"] < since:
                break
            found.append(data)
    return found


def _take(
    connection: Connection, services: Services, repo: Repo, claimed: dict[str, str | None], found: _Changes
) -> None:
    done = {"seen_until": found.seen_until, "polled_at": time.time(), "error": None}
    if not connection.execute(update(github_polls).filter_by(**claimed).values(done)).rowcount:
        return
    announcer = Announcer(connection, services, repo)
    for pull in found.standing:
        announcer.note(pull)
    for pull, data, approvals in found.changed:
        announcer.hear(pull, _status_before(announcer, pull, data, claimed["seen_until"] or ""))
        for review in approvals:
            announcer.hear_approval(pull, review)
