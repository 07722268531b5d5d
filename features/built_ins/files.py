"""The files that ship in templates/, and which workspaces lack them. Every start asks, so nothing here parses one."""

import hashlib
from functools import cache
from pathlib import Path

from sqlalchemy import Connection

from . import tables

FOLDER = Path(__file__).parents[2] / "templates"
AGENTS = FOLDER / "_agents.yaml"


@cache
def pipeline_files() -> list[Path]:
    """Not their cases, nor the files that begin with an underscore."""
    return sorted(path for path in FOLDER.glob("[!_]*.yaml") if not path.name.endswith(".test.yaml"))


@cache
def edition() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in (AGENTS, *pipeline_files()))).hexdigest()


def workspaces_to_seed(connection: Connection) -> list[str]:
    outdated = tables.workspaces_without(connection, edition())
    return sorted({*outdated, *tables.cleanups_to_switch_on(connection)})
