"""A workspace's variables: settings that are no secret."""

from typing import NamedTuple

from sqlalchemy import Column, String

from ...engine.jsondata import Json
from . import Packed, table_of, workspace_column


class Variable(NamedTuple):
    workspace_id: str
    name: str
    value: Json
    updated_at: float
    updated_by: str


variables = table_of(
    "variables",
    Variable,
    workspace_column(primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", Packed()),
)
