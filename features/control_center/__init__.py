"""Control Center's pipeline files, to and from a definition."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...formats.registry import Registry


class ControlCenterFeature(Feature):
    def register(self, registry: "Registry") -> None:
        from .reading import CONTROL_CENTER

        registry.add_format(CONTROL_CENTER)


feature = ControlCenterFeature()
