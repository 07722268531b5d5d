"""Repositories, and spaces: a conversation, a mode and the checkouts that its agents see."""

from typing import TYPE_CHECKING

from ...feature import Check, Feature

if TYPE_CHECKING:
    from ...control.services import Services
    from ...settings import Settings


class SpacesFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)
    event_types = ("models",)

    def attach(self, services: "Services") -> None:
        from .checkouts import Checkouts
        from .service import known_repo
        from .tables import all_repos, delete_rows_of_runs

        services.hooks.find_repo = known_repo
        services.hooks.repo_ids = lambda connection, workspace: [repo.id for repo in all_repos(connection, workspace)]
        services.hooks.checkouts = lambda context: context.service(Checkouts)
        services.hooks.runs_deleted.append(delete_rows_of_runs)

    def checks(self, settings: "Settings") -> list[Check]:
        from shutil import which

        program = which("git")
        return [("git", "ok" if program else "note", program or "not on PATH; agents need it for checkouts")]


feature = SpacesFeature()
