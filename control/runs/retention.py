"""Keeps the newest finished runs of each workspace, and forgets the rest with their values and directories."""

import asyncio
import shutil
import time

from ...store import retention, unused_plans
from ..access.workspaces import all_workspaces
from ..services import Services

_UNUSED_PLAN_SECONDS = 7 * 86_400


async def enforce_retention(services: Services) -> None:
    database, settings = services.database, services.settings
    for workspace in await database.read(all_workspaces):
        while families := await database.read(retention.expired_families, workspace, settings.keep_runs):
            # In one piece on a thread, so that a cancel cannot leave directories that no row names.
            await asyncio.to_thread(_forget, services, workspace, families)


def _forget(services: Services, workspace: str, families: list[str]) -> None:
    for family, directories in services.database.write_now(
        retention.forget, workspace, families, services.hooks.runs_deleted
    ).items():
        for path in (services.settings.artifact_directory(family), *map(services.settings.run_directory, directories)):
            shutil.rmtree(path, ignore_errors=True)


async def forget_unused_plans(services: Services) -> None:
    for workspace in await services.database.read(all_workspaces):
        while await services.database.write(unused_plans.forget_some, workspace, time.time() - _UNUSED_PLAN_SECONDS):
            pass
