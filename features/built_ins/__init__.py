"""The pipelines and agents that every workspace starts with, from templates/."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...control.services import Services


class BuiltInsFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)

    def attach(self, services: "Services") -> None:
        from .service import seed, seed_outdated

        services.hooks.workspace_created.append(lambda connection, workspace: seed(connection, services, workspace))
        services.hooks.store_opened.append(lambda connection: seed_outdated(connection, services))


feature = BuiltInsFeature()
