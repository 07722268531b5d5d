"""Deletes what has grown old: as a process starts, and every hour on one worker, by a Temporal Schedule."""

from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
)

from ..workflows.scheduled import CLEANUP_ACTIVITY, CLEANUP_WORKFLOW
from .runs.retention import delete_unused_plans, enforce_retention
from .services import Services
from .triggers.retention import forget_old

_HOUR = timedelta(hours=1)
# Users' schedules crowd the full hour.
_PAST_THE_HOUR = timedelta(minutes=37)
# A stack that was down cleans up as it starts, so Temporal makes up for no hour that it has missed.
_POLICY = SchedulePolicy(catchup_window=timedelta(seconds=10))


class Cleanup:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name=CLEANUP_ACTIVITY)
    async def run(self) -> None:
        """A part that fails holds up no other."""
        failures = []
        for part in (enforce_retention, delete_unused_plans, forget_old):
            try:
                await part(self._services)
            except Exception as error:
                failures.append(error)
        if failures:
            raise failures[0]

    async def schedule(self, client: Client) -> None:
        """One for each task queue, since deployments may share a namespace."""
        queue = self._services.settings.task_queue
        name, summary = f"{queue}-cleanup", "Deletes old runs, events and unused versions"
        # The timeout ends one that no worker has taken, which would keep the next from starting.
        action = ScheduleActionStartWorkflow(
            CLEANUP_WORKFLOW, id=name, task_queue=queue, execution_timeout=0.9 * _HOUR, static_summary=summary
        )
        hourly = ScheduleSpec(intervals=[ScheduleIntervalSpec(_HOUR, _PAST_THE_HOUR)])
        with suppress(ScheduleAlreadyRunningError):
            await client.create_schedule(name, Schedule(action, hourly, _POLICY))
