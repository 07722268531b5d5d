"""One opening of a gate in full: what its step saw, what it shows, and how it stands."""

from typing import Literal

from typing_extensions import TypedDict

from ...engine.jsondata import Json
from .views import GateView


class Shown(TypedDict):
    kind: Literal["text", "markdown", "table", "json", "diff", "artifact"]
    title: str | None
    value: Json
    """Text for text, markdown and diff; {columns, rows} for a table, each row a list of cells;
    {name, runId, mediaType, size, path} for an artifact, where `path` is the route to fetch it from."""


class EarlierRound(TypedDict):
    round: int
    gateId: str
    by: str | None
    name: str | None
    decision: str | None
    reason: str | None
    at: str | None


class Change(TypedDict):
    name: str
    diff: str


class GateDetail(GateView):
    promptMarkdown: str
    show: list[Shown]
    values: dict[str, Json]
    tooLarge: list[str]
    earlierRounds: list[EarlierRound]
    changes: list[Change]
    nextGateId: str | None
    nextRunId: str | None
