"""Tickets: work that a person or an agent is given, and that steps can wait for."""

from ...feature import Feature


class TicketsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    pages = ("tickets",)
    commands = ("commands",)
    event_types = ("models",)


feature = TicketsFeature()
