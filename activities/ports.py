"""The use cases that bodies and the workflow need. `control` implements them, and the worker wires them in."""

from typing import Protocol

from ..engine.context import Suspend
from ..engine.jsondata import Json
from ..engine.results import Wait


class ChildRuns(Protocol):
    async def call(self, template_id: str, input: dict[str, Json], spellings: dict[str, str]) -> Suspend:
        """Records a child of this step, for the workflow to start. Calling again after a crash gives the same one."""


class Events(Protocol):
    async def emit(self, event: str, payload: dict[str, Json], dedupe_key: str | None) -> None:
        """Once, however often the step is repeated."""


class Waits(Protocol):
    async def open(self, wait: Wait) -> None:
        """Records that this step waits, so that it can be answered."""
