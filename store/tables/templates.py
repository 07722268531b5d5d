"""Templates, their versions, and the locked plans that runs follow."""

from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, String, Table

from ...engine.plan import LockedVersion
from . import Packed, metadata, workspace_column

templates = Table(
    "templates",
    metadata,
    workspace_column(primary_key=True),
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    Column("enabled", Boolean, nullable=False),
    Column("built_in", Boolean, nullable=False),
    Column("version", Integer),
    Column("digest", String),
    Column("updated_at", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    workspace_column(primary_key=True),
    Column("template_id", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("digest", String, nullable=False),
    Column("format", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("created_by", String, nullable=False),
    Column("source", LargeBinary, nullable=False),
)

plans = Table(
    "plans",
    metadata,
    workspace_column(primary_key=True),
    Column("digest", String, primary_key=True),
    Column("locked", Packed(LockedVersion), nullable=False),
)
