"""What a connected process does by itself, for as long as it runs."""

from collections.abc import Coroutine
from typing import Any

from temporalio.client import Client

from .agents.announcing import announce_gates
from .courier import Courier
from .github.polling import poll_due
from .hub import Hub
from .key_values import forget_values_of_deleted_runs
from .pauses import PauseClock
from .reconciling import Reconciler
from .repeating import StoreWatch, repeatedly
from .retention import enforce_retention, forget_unused_plans
from .triggers.alarms import Alarms
from .triggers.delivery_log import forget_originals_of_deleted_deliveries
from .triggers.forgetting import forget_old
from .triggers.piece_keeper import PieceKeeper

_WATCH_SECONDS = 0.5


def background_work(hub: Hub, client: Client, *, fire_triggers: bool) -> list[Coroutine[Any, Any, None]]:
    courier, reconciler = Courier(hub, client, fire_triggers=fire_triggers), Reconciler(hub, client)
    watch = StoreWatch(hub.database)

    async def release_memory() -> None:
        hub.values.release_memory()

    work = [
        hub.log.keep_writing(),
        repeatedly(watch.look, _WATCH_SECONDS),
        watch.on_change(courier.send_pending, hub.outbox_filled),
        repeatedly(reconciler.check_closed, 3),
        repeatedly(reconciler.check_some_open, 30),
        repeatedly(lambda: enforce_retention(hub), 3600, hub.retention_due, at_once=True),
        repeatedly(lambda: forget_unused_plans(hub), 3600, at_once=True),
        repeatedly(lambda: forget_old(hub), 3600, at_once=True),
        repeatedly(lambda: hub.database.write(forget_values_of_deleted_runs), 3600),
        repeatedly(lambda: hub.database.write(forget_originals_of_deleted_deliveries), 3600),
        watch.on_change(PauseClock(hub).resume_due),
        repeatedly(release_memory, 60),
        watch.on_change(lambda: announce_gates(hub)),
    ]
    if fire_triggers:
        work.append(watch.on_change(Alarms(hub, client).keep_in_step))
        work.append(watch.on_change(PieceKeeper(hub).look, hub.piece_work_due))
        work.append(watch.on_change(lambda: poll_due(hub)))
    if fire_triggers and hub.settings.bus_url:
        from .triggers.bus import Bus

        bus = Bus(hub, hub.settings.bus_url)
        work += [repeatedly(bus.keep_reading, 2, at_once=True), repeatedly(bus.announce_changes, 1)]
    return work
