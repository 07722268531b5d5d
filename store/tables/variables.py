"""A workspace's variables: settings that are no secret."""

from typing import NamedTuple

from sqlalchemy import Column, String

from ...engine.jsondata import Json
from . import Packed, table_of, workspace_column
from .access import Authors, authors_column


class Variable(NamedTuple):
    workspace_id: str
    name: str
    value: Json
    updated_at: float
    updated_by: str
    authors: Authors
    """Who set it, unless that was an admin or someone whom the owner trusted."""


variables = table_of(
    "variables",
    Variable,
    workspace_column(primary_key=True),
    Column("name", String, primary_key=True),
    Column("value", Packed()),
    authors_column(),
)
