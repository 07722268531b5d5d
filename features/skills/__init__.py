"""A workspace's skills, and the rules that hold a risky one back."""

from ...feature import Feature


class SkillsFeature(Feature):
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)
    event_types = ("bodies",)


feature = SkillsFeature()
