"""The files that ship in templates/, and which workspaces lack them. Every start asks, so nothing here parses one."""

import hashlib
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, or_, select

from ..store.tables.access import workspaces
from ..store.tables.seeds import seeds
from ..store.tables.triggers import triggers

SEEDER = "(built in)"
"""The author of a shipped version. No token can have this name."""
ALWAYS_ON = {"template_id": "pr_merged_cleanup", "event": "schedule"}

FOLDER = Path(__file__).parent.parent / "templates"
AGENTS = FOLDER / "_agents.yaml"
PUBLISH_REVIEW = FOLDER / "_publish_review.yaml"


@cache
def pipeline_files() -> list[Path]:
    """Not their cases, nor the files that begin with an underscore."""
    return sorted(path for path in FOLDER.glob("[!_]*.yaml") if not path.name.endswith(".test.yaml"))


@cache
def edition() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in (AGENTS, *pipeline_files()))).hexdigest()


def workspaces_to_seed(connection: Connection) -> list[str]:
    current = select(seeds.c.workspace_id).filter_by(digest=edition())
    switched_off = select(triggers.c.workspace_id).filter_by(**ALWAYS_ON, enabled=False)
    query = select(workspaces.c.id).where(or_(workspaces.c.id.not_in(current), workspaces.c.id.in_(switched_off)))
    return list(connection.scalars(query.order_by(workspaces.c.id)))
