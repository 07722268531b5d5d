"""Keeps the newest finished runs of each workspace, and forgets the rest with their values and directories."""

import asyncio
import shutil

from ..store import retention
from .hub import Hub
from .workspaces import all_workspaces


async def enforce_retention(hub: Hub) -> None:
    database, settings = hub.database, hub.settings
    for workspace in await database.read(all_workspaces):
        while families := await database.read(retention.expired_families, workspace, settings.keep_runs):
            for family, directories in (await database.write(retention.forget, workspace, families)).items():
                for path in (settings.artifact_directory(family), *map(settings.run_directory, directories)):
                    await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
