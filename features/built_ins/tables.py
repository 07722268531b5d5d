"""Which edition of the built-in pipelines each workspace was last given."""

from sqlalchemy import Column, Connection, String, Table, select

from ...store.database import first_row, upsert
from ...store.tables import metadata, workspace_column
from ...store.tables.access import workspaces
from ...store.tables.triggers import triggers

_ALWAYS_ON = {"template_id": "pr_merged_cleanup", "event": "schedule"}


seeds = Table(
    "seeds",
    metadata,
    workspace_column(primary_key=True),
    Column("digest", String, nullable=False),
)


def seeded_edition(connection: Connection, workspace: str) -> str | None:
    return first_row(connection, str, select(seeds.c.digest).filter_by(workspace_id=workspace))


def save_edition(connection: Connection, workspace: str, edition: str) -> None:
    upsert(connection, seeds, {"workspace_id": workspace, "digest": edition}, {"digest": edition})


def workspaces_without(connection: Connection, edition: str) -> list[str]:
    current = select(seeds.c.workspace_id).filter_by(digest=edition)
    return list(connection.scalars(select(workspaces.c.id).where(workspaces.c.id.not_in(current))))


def cleanups_to_switch_on(connection: Connection) -> dict[str, str]:
    """By workspace, the id of the daily cleanup's trigger, where it is off although its file has it on."""
    rows = connection.execute(select(triggers).filter_by(**_ALWAYS_ON, enabled=False))
    return {row.workspace_id: row.id for row in rows if row.spec.get("enabled", True)}
