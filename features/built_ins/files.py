"""The files that ship in templates/, and which workspaces lack them. Every start asks, so nothing here parses one."""

import hashlib
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, select

from ...store.tables.access import workspaces
from ...store.tables.triggers import triggers
from .tables import seeds

_ALWAYS_ON = {"template_id": "pr_merged_cleanup", "event": "schedule"}

FOLDER = Path(__file__).parents[2] / "templates"
AGENTS = FOLDER / "_agents.yaml"
PUBLISH_REVIEW = FOLDER / "_publish_review.yaml"


@cache
def pipeline_files() -> list[Path]:
    """Not their cases, nor the files that begin with an underscore."""
    return sorted(path for path in FOLDER.glob("[!_]*.yaml") if not path.name.endswith(".test.yaml"))


@cache
def edition() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in (AGENTS, *pipeline_files()))).hexdigest()


def to_switch_on(connection: Connection) -> dict[str, str]:
    """By workspace, the id of the daily cleanup's trigger, where it is off although its file has it on."""
    rows = connection.execute(select(triggers).filter_by(**_ALWAYS_ON, enabled=False))
    return {row.workspace_id: row.id for row in rows if row.spec.get("enabled", True)}


def workspaces_to_seed(connection: Connection) -> list[str]:
    current = select(seeds.c.workspace_id).filter_by(digest=edition())
    outdated = connection.scalars(select(workspaces.c.id).where(workspaces.c.id.not_in(current)))
    return sorted({*outdated, *to_switch_on(connection)})
