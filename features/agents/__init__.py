"""Agents and teams: models and coding agents, put to work by steps."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...control.services import Services


class AgentsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)
    ports = ("ports",)

    def attach(self, services: "Services") -> None:
        from .pricing import refuse_unpriced
        from .tables import delete_rows_of_runs

        services.hooks.run_starting.append(refuse_unpriced)
        services.hooks.runs_deleted.append(delete_rows_of_runs)


feature = AgentsFeature()
