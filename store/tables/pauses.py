"""What is paused: a pipeline, or a whole workspace."""

from typing import NamedTuple

from sqlalchemy import Column, String

from . import table_of, workspace_column

WHOLE_WORKSPACE = ""


class Pause(NamedTuple):
    workspace_id: str
    template_id: str
    reason: str | None
    paused_by: str
    paused_at: float


pauses = table_of("pauses", Pause, workspace_column(primary_key=True), Column("template_id", String, primary_key=True))
