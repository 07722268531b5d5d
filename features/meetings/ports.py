"""The port of the meeting bodies."""

from ...activities.step_services import StepService
from ...engine.jsondata import Json
from .models import Meetings
from .service import by_id, save_parts


class MeetingsOf(StepService):
    async def find(self, meeting_id: str) -> dict[str, Json]:
        row = await self.services.database.read(by_id, self.context.workspace_id, meeting_id)
        return row._asdict() if row else {}

    async def save(self, meeting_id: str, parts: dict[str, Json]) -> None:
        shown = {name: self.masked(part) for name, part in parts.items()}
        await self.services.database.write(save_parts, self.context.workspace_id, meeting_id, shown)


PORTS = {Meetings: MeetingsOf}
