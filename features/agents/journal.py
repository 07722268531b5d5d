"""What one agent has done in one attempt. A step that runs again after a crash reads it, and does not pay twice."""

import asyncio
from typing import Self

from ...control.spending import Charge
from ...engine.jsondata import Json
from ..spaces.models import AgentRecords


class Journal:
    def __init__(self, records: AgentRecords, conversation: str, entries: dict[str, Json]) -> None:
        self._records, self._conversation = records, conversation
        self.entries = entries

    @classmethod
    async def open(cls, records: AgentRecords, conversation: str) -> Self:
        return cls(records, conversation, await records.turns(conversation))

    async def keep(self, name: str, data: Json, charge: Charge | None = None) -> bool:
        """False if another copy of the step, on a worker thought dead, was first. Then `entries` has that one's."""
        # What has been paid for is stored even if the step is cancelled just now.
        kept = asyncio.shield(self._records.keep_turn(self._conversation, name, data, charge))
        self.entries[name], first = await kept
        return first
