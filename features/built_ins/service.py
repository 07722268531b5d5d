"""Giving a workspace the built-in pipelines and their agents. What people have changed stays as it is."""

from pathlib import Path

from sqlalchemy import Connection, select

from ...control.callers import Caller
from ...control.pipelines.publishing import publish_source
from ...control.services import Services
from ...control.sources import Prepared, Upload, prepare
from ...control.triggers.rows import switch_trigger
from ...formats.documents import load_document
from ...store import templates, versions
from ...store.database import advisory_lock, insert
from ...store.versions import SEEDER
from ..agents.service import put_agent
from ..agents.spec import AgentSpec
from .files import AGENTS, edition, pipeline_files, to_switch_on
from .tables import seeds

_prepared: dict[Path, Prepared] = {}


def prepared(services: Services, file: Path) -> Prepared:
    """They use only Stepwell's own bodies, so one reading serves the whole process."""
    if file not in _prepared:
        _prepared[file] = prepare(services.registry, Upload(file.read_bytes(), file.name))
    return _prepared[file]


def seed(connection: Connection, services: Services, workspace: str) -> None:
    advisory_lock(connection, "seeding", workspace)
    if connection.scalar(select(seeds.c.digest).filter_by(workspace_id=workspace)) != edition():
        for agent_id, spec in load_document(AGENTS.read_bytes()).data.items():
            put_agent(connection, services, workspace, agent_id, AgentSpec.model_validate(spec), replace=False)
        for file in pipeline_files():
            _publish(connection, services, workspace, prepared(services, file))
        statement = insert(connection, seeds).values(workspace_id=workspace, digest=edition())
        connection.execute(
            statement.on_conflict_do_update(index_elements=seeds.primary_key, set_={"digest": edition()})
        )
    if trigger_id := to_switch_on(connection).get(workspace):
        switch_trigger(connection, services, workspace, trigger_id, True)


def _publish(connection: Connection, services: Services, workspace: str, pipeline: Prepared) -> None:
    if template := templates.locked(connection, workspace, pipeline.template_id):
        published = versions.numbered(connection, workspace, template.id, template.version)
        if published is None or published.created_by != SEEDER:
            return
    publish_source(connection, services, Caller(workspace, SEEDER, "editor"), pipeline)
