"""Old firings, deliveries and events are forgotten, and their dedupe keys with them. So are those of old runs."""

import time

from ...store import triggers
from ...store.access import all_workspaces
from ..services import Services

KEEP_SECONDS = 30 * 86_400


async def forget_old(services: Services) -> None:
    before = time.time() - KEEP_SECONDS
    await services.database.write(triggers.delete_spent_keys, before)
    for workspace in await services.database.read(all_workspaces):
        while await services.database.write(triggers.delete_some_old, workspace, before):
            pass
        await services.database.write(triggers.delete_orphaned_originals, workspace)
