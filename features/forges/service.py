"""A workspace's GitHub, and from that each repository's addresses and tokens."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from pydantic import field_validator
from sqlalchemy import Connection, delete, select

from ...control.services import Services
from ...engine.definition import Duration, Spec
from ...engine.durations import parse_duration
from ...engine.errors import StepError
from ...engine.secret_names import is_secret_name
from ...store.database import insert
from ..spaces import repo_rows as repos
from ..spaces.repo_rows import Repo
from .github.site import PUBLIC_API, TOKEN_SECRET, ApiUrl, Repository, is_full_name, web_url
from .tables import github_polls, github_settings

_SCP_HOST = re.compile(r"[\w.-]+@([\w.-]+):")


class GitHubSettings(Spec):
    api_url: ApiUrl = PUBLIC_API
    poll_every: Duration | None = None

    @field_validator("poll_every")
    @classmethod
    def _is_not_too_often(cls, every: str | None) -> str | None:
        if every and parse_duration(every) < 1:
            raise ValueError("it must be 1s or longer")
        return every


def settings_of(connection: Connection, workspace: str) -> GitHubSettings:
    row = connection.execute(select(github_settings).filter_by(workspace_id=workspace)).first()
    return GitHubSettings.model_validate({"apiUrl": row.api_url, "pollEvery": row.poll_every} if row else {})


def change_settings(connection: Connection, services: Services, workspace: str, change: GitHubSettings) -> None:
    """Only the fields that were given."""
    before = settings_of(connection, workspace)
    columns = before.model_dump(by_alias=False) | change.model_dump(by_alias=False, exclude_unset=True)
    statement = insert(connection, github_settings).values(workspace_id=workspace, **columns)
    connection.execute(statement.on_conflict_do_update(index_elements=github_settings.primary_key, set_=columns))
    if not columns["poll_every"] or columns["api_url"] != before.api_url:
        # Polling that is switched on again has no backlog.
        connection.execute(delete(github_polls).filter_by(workspace_id=workspace))
    else:
        connection.execute(github_polls.update().filter_by(workspace_id=workspace).values(next_at=0))


def is_on_github(repo: Repo, settings: GitHubSettings) -> bool:
    """Not if it is cloned from another host, where the same name is another repository."""
    url = repo.clone_url or ""
    host = scp[1].lower() if (scp := _SCP_HOST.match(url)) else urlsplit(url).hostname
    return is_full_name(repo.full_name) and host in (None, urlsplit(web_url(repo.api_url or settings.api_url)).hostname)


def repository_named(
    connection: Connection, workspace: str, name: str, secret: Callable[[str], str | None]
) -> Repository:
    repo, settings = repos.by_name(connection, workspace, name), settings_of(connection, workspace)
    full_name = repo.full_name if repo else name
    if not is_full_name(full_name):
        raise StepError(f"{full_name[:200]!r} is not a repository's name on GitHub, as acme/app is", retry=False)
    if repo and not is_on_github(repo, settings):
        remedy = "If that is a GitHub of its own, register it with `--api-url`"
        raise StepError(f"the repository '{repo.id}' is cloned from {repo.clone_url}. {remedy}", retry=False)
    api_url, own_secret = (repo and repo.api_url) or settings.api_url, repo.token_secret if repo else None

    def token_in(secret_name: str | None) -> str | None:
        return (secret(secret_name) or "").strip() or None if secret_name else None

    # The workspace's token goes to the workspace's GitHub alone.
    api_secret = TOKEN_SECRET if api_url == settings.api_url else own_secret
    token, home = token_in(api_secret), f"{web_url(api_url)}/"
    clone_url = (repo and repo.clone_url) or f"{home}{full_name}.git"
    clone_token = token_in(own_secret) or (token if clone_url.startswith(home) else None)
    known = (repo.id, repo.default_branch) if repo else (None, None)
    shown_secret = api_secret if api_secret and is_secret_name(api_secret) else "NAME"
    return Repository(full_name, api_url, clone_url, shown_secret, token, clone_token, *known)
