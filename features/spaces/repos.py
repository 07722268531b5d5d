"""The repositories that a workspace knows by name."""

import re
import time
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator
from sqlalchemy import Connection, delete, update

from ...control.events.emitting import emit
from ...control.services import Services
from ...engine.definition import Spec
from ...engine.errors import Conflict, NotFound
from ...engine.secret_names import refuse_keys
from ...store.database import advisory_lock
from ..forges.github.site import ApiUrl
from .repo_rows import Repo, by_name
from .tables import repos

Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f-][^\x00-\x1f]*$", max_length=2000)]

_REMOTE = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+|/.+")


class RepoSpec(Spec):
    full_name: Annotated[str, Field(pattern=r"^\w[\w.-]*(/[\w.-]+)*$", max_length=300)] | None = None
    local_path: Line | None = None
    clone_url: Line | None = None
    default_branch: Line | None = None
    token_secret: str | None = Field(default=None, description="The secret with which to fetch `cloneUrl`.")
    api_url: ApiUrl | None = Field(default=None, description="A GitHub of its own, which is sent `tokenSecret`.")

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        if not self.local_path and not self.clone_url:
            raise ValueError("a repository needs `localPath` or `cloneUrl`")
        if self.local_path and not Path(self.local_path).is_absolute():
            raise ValueError("`localPath` must be an absolute path on the worker")
        if self.clone_url and not _REMOTE.fullmatch(self.clone_url):
            raise ValueError("`cloneUrl` must be an https, http, ssh, git or file address")
        parts = urlsplit(self.clone_url or "")
        if parts.password or (parts.username and parts.scheme.startswith("http")):
            raise ValueError("`cloneUrl` must not hold a login, which agents could read. Name it in `tokenSecret`")
        return self


def put_repo(connection: Connection, services: Services, workspace: str, repo_id: str, spec: RepoSpec) -> Repo:
    refuse_keys(spec.model_dump())
    advisory_lock(connection, "repos", workspace)
    columns = spec.model_dump(by_alias=False) | {"full_name": spec.full_name or repo_id}
    for name in (repo_id, columns["full_name"]):
        if (other := by_name(connection, workspace, name)) and other.id != repo_id:
            raise Conflict(f"The name '{name}' is taken by the repository '{other.id}'.")
    if not connection.execute(update(repos).filter_by(workspace_id=workspace, id=repo_id).values(columns)).rowcount:
        connection.execute(repos.insert().values(workspace_id=workspace, id=repo_id, created_at=time.time(), **columns))
        payload = {"repo_id": repo_id, "repo_local_path": spec.local_path, "repo_name": columns["full_name"]}
        emit(connection, services, workspace, "RepoAdded", {"workspace_id": workspace, **payload})
    return find_repo(connection, workspace, repo_id)


def find_repo(connection: Connection, workspace: str, name: str) -> Repo:
    if repo := by_name(connection, workspace, name):
        return repo
    raise NotFound(f"There is no repository '{name}'. Add it with `stepwell repos add`.")


def delete_repo(connection: Connection, services: Services, workspace: str, name: str) -> None:
    """Its files and worktrees stay."""
    connection.execute(delete(repos).filter_by(workspace_id=workspace, id=find_repo(connection, workspace, name).id))
