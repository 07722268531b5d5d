"""Rows of the repositories that a workspace knows by name."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from sqlalchemy import Connection, Row, func, select

from ...engine.repo_inputs import KnownRepo
from .tables import repos

Repo: TypeAlias = Row[Any]


def by_name(connection: Connection, workspace: str, name: str) -> Repo | None:
    """By id or full name, in any letter case, as forges take them."""
    if not name.isprintable():
        return None
    is_named = (func.lower(repos.c.id) == func.lower(name)) | (func.lower(repos.c.full_name) == func.lower(name))
    return connection.execute(select(repos).where(repos.c.workspace_id == workspace, is_named)).first()


def known_as(connection: Connection, workspace: str, name: str) -> KnownRepo | None:
    repo = by_name(connection, workspace, name)
    return KnownRepo(repo.id, repo.full_name, repo.local_path) if repo else None


def all_repos(connection: Connection, workspace: str) -> Sequence[Repo]:
    return connection.execute(select(repos).filter_by(workspace_id=workspace).order_by(repos.c.id)).all()
