"""Which edition of the built-in pipelines each workspace was last given."""

from sqlalchemy import Column, String, Table

from ...store.tables import metadata, workspace_column

seeds = Table(
    "seeds",
    metadata,
    workspace_column(primary_key=True),
    Column("digest", String, nullable=False),
)
