"""The core, declared as a feature is: pipelines, runs, gates, triggers, events and access."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .feature import Feature

if TYPE_CHECKING:
    from .control.jobs import Job
    from .control.services import Services


def _within(package: str, modules: str) -> list[str]:
    return [f"{package}.{name}" for name in modules.split()]


class Core(Feature):
    tables = _within("store.tables", "access costs events home runs sessions templates triggers")
    bodies = _within("bodies", "basic condition waiting bash.script http.request")
    routes = _within(
        "api.routes",
        "audit browsing costs definitions editing events gates health home log metrics outdated_steps pages runs "
        "secrets sessions statistics templates tokens triggers versions webhooks",
    )
    commands = _within(
        "cli.commands",
        "audit authoring backup costs doctor emit export gates mcp publish run runs secrets templates test tokens "
        "triggers ui up validate versions workspaces",
    )

    def attach(self, services: "Services") -> None:
        from .activities.processes.watchdog import WATCHDOG
        from .control.events.emitting import emit_ending

        services.hooks.run_ended.append(lambda connection, *ended: emit_ending(connection, services, *ended))
        services.hooks.closing.append(WATCHDOG.close)

    def jobs(self, services: "Services") -> Iterator["Job"]:
        from .control.jobs import Job
        from .control.runs.outbox import OutboxDispatcher
        from .control.runs.reconciling import Reconciler
        from .control.runs.retention import enforce_retention, forget_unused_plans
        from .control.triggers.retention import forget_old
        from .control.triggers.schedule_sync import ScheduleSync

        async def release_memory() -> None:
            services.values.release_memory()

        client = services.client
        assert client
        reconciler = Reconciler(services, client)
        yield Job(
            OutboxDispatcher(services, client, fire_triggers=services.fires_triggers).send_pending,
            sooner=services.outbox_filled,
        )
        yield Job(reconciler.check_closed, 3)
        yield Job(reconciler.check_some_open, 30)
        yield Job(lambda: enforce_retention(services), 3600, services.retention_due, at_once=True)
        yield Job(lambda: forget_unused_plans(services), 3600, at_once=True)
        yield Job(lambda: forget_old(services), 3600, at_once=True)
        yield Job(release_memory, 60)
        if services.fires_triggers:
            yield Job(ScheduleSync(services, client).keep_in_step)
        if services.fires_triggers and services.settings.bus_url:
            from .control.events.bus import Bus

            bus = Bus(services, services.settings.bus_url)
            yield Job(bus.keep_reading, 2, at_once=True)
            yield Job(bus.announce_changes, 1)


feature = Core()
