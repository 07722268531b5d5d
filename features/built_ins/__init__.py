"""The pipelines and agents that every workspace starts with, from templates/."""

from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from ...control.services import Services


class BuiltInsFeature(Feature):
    tables = ("tables",)

    def attach(self, services: "Services") -> None:
        from .files import workspaces_to_seed

        def seed(connection: "Connection", workspace: str) -> None:
            from .service import seed

            seed(connection, services, workspace)

        def update(connection: "Connection") -> None:
            for workspace in workspaces_to_seed(connection):
                seed(connection, workspace)

        services.hooks.workspace_created.append(seed)
        services.hooks.store_opened.append(update)


feature = BuiltInsFeature()
