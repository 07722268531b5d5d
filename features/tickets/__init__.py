"""Tickets: work that a person or an agent is given, and that steps can wait for."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...formats.registry import Registry


class TicketsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    pages = ("tickets",)
    commands = ("commands",)

    def register(self, registry: "Registry") -> None:
        from .models import EVENT_TYPES

        registry.add_event_types(*EVENT_TYPES)


feature = TicketsFeature()
