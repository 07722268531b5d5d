"""Meetings: transcripts, and what pipelines make of them."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...formats.registry import Registry


class MeetingsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)

    def register(self, registry: "Registry") -> None:
        from .models import EVENT_TYPES

        registry.add_event_types(*EVENT_TYPES)


feature = MeetingsFeature()
