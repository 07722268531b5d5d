"""Meetings: transcripts, and what pipelines make of them."""

from ...feature import Feature


class MeetingsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)
    event_types = ("models",)


feature = MeetingsFeature()
