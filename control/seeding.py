"""Giving a workspace the built-in pipelines and their agents. What people have changed stays as it is."""

from pathlib import Path

from sqlalchemy import Connection, select

from ..activities.agents.spec import AgentSpec
from ..formats.documents import load_document
from ..store import templates, versions
from ..store.database import insert, serialise
from ..store.tables.seeds import seeds
from .access import Caller
from .agents.records import put_agent
from .built_ins import AGENTS, SEEDER, edition, pipeline_files, to_switch_on
from .hub import Hub
from .publishing import publish_source
from .sources import Prepared, Upload, prepare
from .triggers.rows import switch_trigger

_prepared: dict[Path, Prepared] = {}


def prepared(hub: Hub, file: Path) -> Prepared:
    """They use only Stepwell's own bodies, so one reading serves every hub of the process."""
    if file not in _prepared:
        _prepared[file] = prepare(hub.registry, Upload(file.read_bytes(), file.name))
    return _prepared[file]


def seed(connection: Connection, hub: Hub, workspace: str) -> None:
    serialise(connection, "seeding", workspace)
    if connection.scalar(select(seeds.c.digest).filter_by(workspace_id=workspace)) != edition():
        for agent_id, spec in load_document(AGENTS.read_bytes()).data.items():
            put_agent(connection, hub, workspace, agent_id, AgentSpec.model_validate(spec), replace=False)
        for file in pipeline_files():
            _publish(connection, hub, workspace, prepared(hub, file))
        statement = insert(connection, seeds).values(workspace_id=workspace, digest=edition())
        connection.execute(
            statement.on_conflict_do_update(index_elements=seeds.primary_key, set_={"digest": edition()})
        )
    if trigger_id := to_switch_on(connection).get(workspace):
        switch_trigger(connection, hub, workspace, trigger_id, True)


def _publish(connection: Connection, hub: Hub, workspace: str, pipeline: Prepared) -> None:
    if template := templates.locked(connection, workspace, pipeline.template_id):
        published = versions.numbered(connection, workspace, template.id, template.version)
        if published is None or published.created_by != SEEDER:
            return
    publish_source(connection, hub, Caller(workspace, SEEDER, "editor"), pipeline)
