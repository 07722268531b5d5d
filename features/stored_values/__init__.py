"""Stored values: what pipelines and pieces keep from one run to the next."""

from functools import partial
from typing import TYPE_CHECKING

from ...feature import Feature

if TYPE_CHECKING:
    from ...control.services import Services


class StoredValuesFeature(Feature):
    tables = ("tables",)
    bodies = ("bodies",)
    routes = ("routes",)
    commands = ("commands",)

    def attach(self, services: "Services") -> None:
        from .completion import carry_over, settle
        from .tables import delete_values_of_runs

        services.hooks.run_ended.append(partial(settle, services))
        services.hooks.work_kept.append(partial(carry_over, services))
        services.hooks.runs_deleted.append(delete_values_of_runs)


feature = StoredValuesFeature()
