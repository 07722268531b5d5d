"""What the meeting bodies need of the rest of Stepwell."""

from typing import Protocol

from ...engine.jsondata import Json


class Meetings(Protocol):
    async def find(self, meeting_id: str) -> dict[str, Json]:
        """Its parts by name; none if there is no such meeting."""

    async def save(self, meeting_id: str, parts: dict[str, Json]) -> None:
        """Replaces these parts and keeps the others. Makes the meeting if it is new."""
