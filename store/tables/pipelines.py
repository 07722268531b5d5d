"""Stored pipelines, their drafts and versions, and the locked versions that runs follow."""

from typing import Any

from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, String, Table

from ...engine.compiled import LockedVersion, PipelineFile
from ...engine.errors import Fault
from ...engine.values import Data
from . import Packed, metadata, workspace_column
from .access import authors_column


class Derived(Data):
    """What is worked out from a source at each save."""

    schema_version: int = 1
    secrets: list[str] = []
    agents: list[str] = []
    files: dict[str, PipelineFile] = {}
    faults: list[Fault] = []


def _content_columns() -> list[Column[Any]]:
    return [
        Column("format", String, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("created_by", String, nullable=False),
        Column("derived", Packed(Derived), nullable=False, server_default="{}"),
        Column("source", LargeBinary, nullable=False),
        authors_column(),
    ]


pipelines = Table(
    "templates",
    metadata,
    workspace_column(primary_key=True),
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("built_in", Boolean, nullable=False),
    # Of the published version. None until there is one.
    Column("version", Integer),
    Column("digest", String),
    # New at each change to the draft or the published version, so that a stale edit can be told.
    Column("revision", String, nullable=False, server_default="0"),
    Column("updated_at", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    workspace_column(primary_key=True),
    Column("template_id", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("digest", String, nullable=False),
    Column("restored_from", Integer),
    *_content_columns(),
)

drafts = Table(
    "drafts",
    metadata,
    workspace_column(primary_key=True),
    Column("template_id", String, primary_key=True),
    # The version that was the published one when the draft was begun.
    Column("based_on", Integer),
    # None while it is invalid.
    Column("digest", String),
    *_content_columns(),
)

locked_versions = Table(
    "plans",
    metadata,
    workspace_column(primary_key=True),
    Column("digest", String, primary_key=True),
    # When it was last saved, or run as an unlisted version.
    Column("used_at", Double, nullable=False, server_default="0"),
    Column("locked", Packed(LockedVersion), nullable=False),
    # Of all who have sent these very bytes, the most trusted. They count only for a run by digest.
    authors_column(),
)
