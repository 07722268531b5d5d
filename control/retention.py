"""Keeps the newest finished runs of each workspace, and forgets the rest with their values and directories."""

import asyncio
import shutil
import time

from ..store import retention, unused_plans
from .hub import Hub
from .workspaces import all_workspaces

_UNUSED_PLAN_SECONDS = 7 * 86_400


async def enforce_retention(hub: Hub) -> None:
    database, settings = hub.database, hub.settings
    for workspace in await database.read(all_workspaces):
        while families := await database.read(retention.expired_families, workspace, settings.keep_runs):
            # In one piece on a thread, so that a cancel cannot leave directories that no row names.
            await asyncio.to_thread(_forget, hub, workspace, families)


def _forget(hub: Hub, workspace: str, families: list[str]) -> None:
    for family, directories in hub.database.write_now(retention.forget, workspace, families).items():
        for path in (hub.settings.artifact_directory(family), *map(hub.settings.run_directory, directories)):
            shutil.rmtree(path, ignore_errors=True)


async def forget_unused_plans(hub: Hub) -> None:
    for workspace in await hub.database.read(all_workspaces):
        while await hub.database.write(unused_plans.forget_some, workspace, time.time() - _UNUSED_PLAN_SECONDS):
            pass
