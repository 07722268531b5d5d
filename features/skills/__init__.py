"""A workspace's skills, and the rules that hold a risky one back."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...formats.registry import Registry


class SkillsFeature(Feature):
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)

    def register(self, registry: "Registry") -> None:
        from .bodies import EVENT_TYPES

        registry.add_event_types(*EVENT_TYPES)


feature = SkillsFeature()
