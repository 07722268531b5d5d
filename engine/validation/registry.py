"""`DefinitionRegistry`: all that a definition can name."""

from ..bodies import PipelineBodyRegistry
from ..definition import PipelineTrigger
from ..event_types import EventType


class DefinitionRegistry(PipelineBodyRegistry):
    """Bodies, trigger kinds and event types."""

    def __init__(self, *holders: object) -> None:
        super().__init__(*holders)
        self.trigger_kinds: dict[str, type[PipelineTrigger]] = {}
        self.event_types: dict[str, EventType] = {}

    def add_trigger_kind(self, kind: type[PipelineTrigger]) -> None:
        """A subclass of a kind that keeps its `type` takes its place."""
        self.trigger_kinds[kind.type_name()] = kind

    def add_event_types(self, *event_types: EventType) -> None:
        self.event_types |= {one.name: one for one in event_types}

    def is_from_requests(self, event_type: str) -> bool:
        kind = self.trigger_kinds.get(event_type)
        return kind is not None and kind.from_requests
