"""What a connected process does by itself, for as long as it runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from temporalio.client import Client

from .agents.announcing import announce_gates
from .courier import Courier
from .github.polling import poll_due
from .hub import Hub
from .key_values import forget_values_of_deleted_runs
from .pauses import PauseClock
from .reconciling import Reconciler
from .retention import enforce_retention, forget_unused_plans
from .triggers.alarms import Alarms
from .triggers.forgetting import forget_old
from .triggers.piece_keeper import PieceKeeper

logger = logging.getLogger(__name__)


def background_work(hub: Hub, client: Client, *, fire_triggers: bool) -> list[Coroutine[Any, Any, None]]:
    courier, reconciler = Courier(hub, client, fire_triggers=fire_triggers), Reconciler(hub, client)

    async def release_memory() -> None:
        hub.values.release_memory()

    work = [
        hub.log.keep_writing(),
        repeatedly(courier.send_pending, 1, hub.outbox_filled, at_once=True),
        repeatedly(reconciler.check_closed, 3),
        repeatedly(reconciler.check_some_open, 30),
        repeatedly(lambda: enforce_retention(hub), 3600, hub.retention_due, at_once=True),
        repeatedly(lambda: forget_unused_plans(hub), 3600, at_once=True),
        repeatedly(lambda: forget_old(hub), 3600, at_once=True),
        repeatedly(lambda: hub.database.write(forget_values_of_deleted_runs), 3600),
        repeatedly(PauseClock(hub).resume_due, 1),
        repeatedly(release_memory, 60),
        repeatedly(lambda: announce_gates(hub), 1),
    ]
    if fire_triggers:
        work.append(repeatedly(Alarms(hub, client).keep_in_step, 0.5, at_once=True))
        work.append(repeatedly(PieceKeeper(hub).look, 0.5, hub.piece_work_due))
        work.append(repeatedly(lambda: poll_due(hub), 1))
    if fire_triggers and hub.settings.bus_url:
        from .triggers.bus import Bus

        bus = Bus(hub, hub.settings.bus_url)
        work += [repeatedly(bus.keep_reading, 2, at_once=True), repeatedly(bus.announce_changes, 1)]
    return work


async def repeatedly(
    work: Callable[[], Awaitable[None]], seconds: float, sooner: asyncio.Event | None = None, *, at_once: bool = False
) -> None:
    """Does the work every so often, and whenever `sooner` is set. A failure is logged, and does not end the loop."""
    sooner = sooner or asyncio.Event()
    if at_once:
        sooner.set()
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()
        sooner.clear()
        try:
            await work()
        except Exception as error:
            logger.warning("%s failed, and will be tried again: %r", getattr(work, "__qualname__", work), error)
