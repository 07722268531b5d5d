"""Which home the database belongs to. It has one row, above all workspaces."""

from sqlalchemy import Column, String, Table

from . import metadata

home = Table("home", metadata, Column("id", String, primary_key=True))
