"""Keeps the newest finished runs of each workspace, and deletes the rest with their values and directories."""

import asyncio
import shutil
import time

from ...store import retention
from ...store.access import all_workspaces
from ..services import Services

_UNUSED_PLAN_SECONDS = 7 * 86_400


async def enforce_retention(services: Services) -> None:
    database, settings = services.database, services.settings
    for workspace in await database.read(all_workspaces):
        while families := await database.read(retention.expired_families, workspace, settings.keep_runs):
            # In one piece on a thread, so that a cancel cannot leave directories that no row names.
            await asyncio.to_thread(_delete, services, workspace, families)


def _delete(services: Services, workspace: str, families: list[str]) -> None:
    deleted = services.database.write_now(retention.delete_families, workspace, families, services.hooks.runs_deleted)
    for family, directories in deleted.items():
        for path in (services.settings.artifact_directory(family), *map(services.settings.run_directory, directories)):
            shutil.rmtree(path, ignore_errors=True)


async def delete_unused_plans(services: Services) -> None:
    database, before = services.database, time.time() - _UNUSED_PLAN_SECONDS
    for workspace in await database.read(all_workspaces):
        while await database.write(retention.delete_unused_plans, workspace, before):
            pass
