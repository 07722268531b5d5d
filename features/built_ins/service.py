"""Giving a workspace the built-in pipelines and their agents. What people have changed stays as it is."""

import hashlib
from functools import cache
from pathlib import Path

from sqlalchemy import Connection

from ...control.callers import Caller
from ...control.pipelines.publishing import publish_source
from ...control.pipelines.triggers import switch_trigger
from ...control.services import Services
from ...control.sources import Prepared, Upload, prepare
from ...formats.documents import load_document
from ...formats.registry import Registry
from ...store import pipelines, versions
from ...store.database import advisory_lock
from ...store.versions import SEEDER
from ..agents.models import AgentSpec
from ..agents.service import put_agent
from . import tables

FOLDER = Path(__file__).parents[2] / "templates"
AGENTS = FOLDER / "_agents.yaml"

_prepared: dict[Path, Prepared] = {}


@cache
def pipeline_files() -> list[Path]:
    """Not their cases, nor the files that begin with an underscore."""
    return sorted(path for path in FOLDER.glob("[!_]*.yaml") if not path.name.endswith(".test.yaml"))


@cache
def edition() -> str:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in (AGENTS, *pipeline_files()))).hexdigest()


def workspaces_to_seed(connection: Connection) -> list[str]:
    """Every start asks, so this parses no file."""
    outdated = tables.workspaces_without(connection, edition())
    return sorted({*outdated, *tables.cleanups_to_switch_on(connection)})


def seed_outdated(connection: Connection, services: Services) -> None:
    for workspace in workspaces_to_seed(connection):
        seed(connection, services, workspace)


def seed(connection: Connection, services: Services, workspace: str) -> None:
    advisory_lock(connection, "seeding", workspace)
    if tables.seeded_edition(connection, workspace) != edition():
        for agent_id, spec in load_document(AGENTS.read_bytes()).data.items():
            put_agent(connection, workspace, agent_id, AgentSpec.model_validate(spec), replace=False)
        for file in pipeline_files():
            _publish(connection, services, workspace, _prepare(services.registry, file))
        tables.save_edition(connection, workspace, edition())
    if trigger_id := tables.cleanups_to_switch_on(connection).get(workspace):
        switch_trigger(connection, services, workspace, trigger_id, True)


def _prepare(registry: Registry, file: Path) -> Prepared:
    """They use only Stepwell's own bodies, so one reading serves the whole process."""
    if file not in _prepared:
        _prepared[file] = prepare(registry, Upload(file.read_bytes(), file.name))
    return _prepared[file]


def _publish(connection: Connection, services: Services, workspace: str, pipeline: Prepared) -> None:
    if stored := pipelines.locked(connection, workspace, pipeline.template_id):
        published = versions.numbered(connection, workspace, stored.id, stored.version)
        if published is None or published.created_by != SEEDER:
            return
    elif pipelines.deleted_by_id(connection, workspace, pipeline.template_id):
        return
    publish_source(connection, services, Caller(workspace, SEEDER, "editor"), pipeline)
