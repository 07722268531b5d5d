"""Keeps Temporal's Schedules in step with the store, and serves their ticks.

Temporal's own cron is not Unix's: it wants both the day of month and the weekday, and fires twice or never when the
clocks change. So it is given the coming slots as dates in UTC, and more before they run out.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from sqlalchemy import Connection
from temporalio import activity
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from ...engine.definition import load_trigger
from ...engine.triggers import ScheduleTrigger
from ...store import triggers
from ...store.tables.triggers import ScheduleRow
from ...workflows.local_only import LocalOnly
from ...workflows.messages import summary
from ...workflows.scheduled import TICK_ACTIVITY, TICK_WORKFLOW, ScheduleTick
from ..jobs import REST_SECONDS, FailureLog
from ..services import Services
from .table import Trigger, trigger_by_id
from .ticks import OVERDUE_SECONDS, tick

logger = logging.getLogger(__name__)

_CLOCK_CHECK_SECONDS = 60
_SLOTS_AHEAD = 40
_LAST_YEAR = 2100
"""Temporal takes no later date."""
_AT_ONCE = 8
_REARM_SECONDS = 86_400
_RPC_TIMEOUT = timedelta(seconds=5)
# A tick deals with every slot that is due, so one that waits is enough, and older ones need not be made up.
_POLICY = SchedulePolicy(overlap=ScheduleOverlapPolicy.BUFFER_ONE, catchup_window=timedelta(seconds=10))


class ScheduleSync:
    def __init__(self, services: Services, client: Client) -> None:
        self._services, self._client = services, client
        # A queue of their own, so that a process which fires no triggers takes no tick.
        self._queue = f"{services.settings.task_queue}.ticks"
        self._serving = False
        self._clock_checked = (0.0, float("-inf"))
        self._worker_failures = FailureLog("schedule ticks")

    async def keep_in_step(self) -> bool:
        """Whether more is soon due. What Temporal does not take stays marked in the store, and is tried again."""
        next_check = await self._services.database.read_inline(triggers.next_schedule_check)
        if next_check is None:
            return False
        if not self._serving:
            self._serving = True
            self._services.spawn(self._serve_ticks())
        await self._follow_clock()
        while self._serving and next_check <= time.time() and (due := await self._services.database.read(_to_check)):
            results = await asyncio.gather(*(self._check(*one) for one in due), return_exceptions=True)
            if failure := next(filter(None, results), None):
                raise failure
        return next_check <= time.time() + REST_SECONDS

    async def _follow_clock(self) -> None:
        """When this machine's clock has gone back, and now and then for the sake of another machine's."""
        now, (wall, steady) = (time.time(), time.monotonic()), self._clock_checked
        elapsed, ahead = now[1] - steady, now[0] - wall - (now[1] - steady)
        if elapsed < _CLOCK_CHECK_SECONDS and abs(ahead) < 1:
            return
        for row, next_at in await self._services.database.read(_left_in_the_future):
            logger.warning("The clock has been set back, so the schedule %s counts its slots from now.", row.name)
            # Temporal keeps how far a Schedule has come, and would wait for that time again.
            await self._delete(row.name)
            await self._services.database.write(_set_back, row, next_at)
        self._clock_checked = now

    async def _serve_ticks(self) -> None:
        try:
            await Worker(
                self._client,
                task_queue=self._queue,
                workflows=[ScheduleTick],
                activities=[self._tick],
                interceptors=[LocalOnly()],
            ).run()
        except Exception as error:
            self._worker_failures.add(error)
        finally:
            self._serving = False

    @activity.defn(name=TICK_ACTIVITY)
    async def _tick(self, trigger_id: str, temporal_time: float) -> str:
        # Temporal's clock may be a little ahead of this machine's. If it is far ahead, the slot is asked for again.
        now = time.time()
        now = min(max(temporal_time, now), now + OVERDUE_SECONDS)
        verdict = await self._services.transact(tick, self._services, trigger_id, now)
        return f"{verdict.outcome}: {verdict.reason or verdict.run_id}" if verdict else "no slot is due"

    async def _check(self, row: ScheduleRow, trigger: Trigger | None) -> None:
        write, now = self._services.database.write, time.time()
        try:
            if trigger is None:
                await self._delete(row.name)
                await write(triggers.remove_schedule, row.trigger_id)
                return
            spec, rearm_at = _spec_of(trigger.spec_as(ScheduleTrigger), now)
            await self._put(row.name, self._schedule(trigger, spec))
            if row.next_at is not None and row.next_at <= time.time():
                await self._client.get_schedule_handle(row.name).trigger(rpc_timeout=_RPC_TIMEOUT)
        except RPCError:
            # To the back of the line, so that one which Temporal refuses holds up no other.
            await write(triggers.change_schedule, row.trigger_id, check_at=now + 1)
            raise
        await write(_note_armed, row, rearm_at)

    def _schedule(self, trigger: Trigger, spec: ScheduleSpec) -> Schedule:
        action = ScheduleActionStartWorkflow(
            TICK_WORKFLOW,
            trigger.id,
            id=f"tick-{trigger.id}",
            task_queue=self._queue,
            static_summary=summary(f"Schedule of {trigger.template_id}"),
        )
        timing = trigger.spec_as(ScheduleTrigger)
        note = f"{timing.cron or timing.every}. Use `stepwell triggers`: a change here is undone."
        return Schedule(action, spec, _POLICY, ScheduleState(note=note, paused=not trigger.enabled))

    async def _put(self, name: str, schedule: Schedule) -> None:
        try:
            await self._client.create_schedule(name, schedule, rpc_timeout=_RPC_TIMEOUT)
        except ScheduleAlreadyRunningError:
            handle = self._client.get_schedule_handle(name)
            await handle.update(lambda _: ScheduleUpdate(schedule), rpc_timeout=_RPC_TIMEOUT)

    async def _delete(self, name: str) -> None:
        try:
            await self._client.get_schedule_handle(name).delete(rpc_timeout=_RPC_TIMEOUT)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise


def _spec_of(schedule: ScheduleTrigger, now: float) -> tuple[ScheduleSpec, float]:
    """What Temporal is told, and when it must be told again."""
    if interval := schedule.interval:
        return ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=interval))]), now + _REARM_SECONDS
    slots = list(islice(schedule.slots_after(now), _SLOTS_AHEAD))
    dates = (datetime.fromtimestamp(slot, UTC) for slot in slots)
    calendars = [
        ScheduleCalendarSpec(
            second=[ScheduleRange(date.second)],
            minute=[ScheduleRange(date.minute)],
            hour=[ScheduleRange(date.hour)],
            day_of_month=[ScheduleRange(date.day)],
            month=[ScheduleRange(date.month)],
            year=[ScheduleRange(date.year)],
        )
        for date in dates
        if date.year <= _LAST_YEAR
    ]
    halfway = slots[len(slots) // 2] + OVERDUE_SECONDS if slots else now + _REARM_SECONDS
    return ScheduleSpec(calendars=calendars), min(halfway, now + _REARM_SECONDS)


def _to_check(connection: Connection) -> Sequence[tuple[ScheduleRow, Trigger | None]]:
    rows = triggers.schedules_to_check(connection, _AT_ONCE)
    return [(row, trigger_by_id(connection, row.workspace_id, row.trigger_id)) for row in rows]


def _left_in_the_future(connection: Connection) -> list[tuple[ScheduleRow, float | None]]:
    """Schedules that wait for a time which a wrong clock gave, each with the slot that it should wait for."""
    now = time.time()
    found: list[tuple[ScheduleRow, float | None]] = []
    for row, spelt in triggers.schedules_waiting_past(connection, now + _CLOCK_CHECK_SECONDS):
        spec = load_trigger(spelt)
        assert isinstance(spec, ScheduleTrigger) and row.next_at is not None
        if spec.is_too_far_ahead(row.next_at, now):
            found.append((row, next(spec.slots_after(now), None)))
        elif row.check_at > max(row.next_at, now) + _CLOCK_CHECK_SECONDS:
            found.append((row, row.next_at))
    return found


def _set_back(connection: Connection, was: ScheduleRow, next_at: float | None) -> None:
    if row := triggers.locked_schedule(connection, was.trigger_id):
        is_same = (row.revision, row.next_at) == (was.revision, was.next_at)
        triggers.restart_schedule(
            connection, row.workspace_id, row.trigger_id, row.name, next_at if is_same else row.next_at
        )


def _note_armed(connection: Connection, was: ScheduleRow, rearm_at: float) -> None:
    row = triggers.locked_schedule(connection, was.trigger_id)
    if row is None:
        # It was removed meanwhile, and Temporal may have been given it again since.
        triggers.add_schedule(connection, was._replace(next_at=None, rearm_at=0, check_at=0))
        return
    if row.revision != was.revision:
        # Another process may have told Temporal of the newer revision before this one told it of the older.
        rearm_at = 0
    check_at = rearm_at if row.next_at is None else min(rearm_at, max(row.next_at, time.time()) + OVERDUE_SECONDS)
    triggers.change_schedule(connection, row.trigger_id, rearm_at=rearm_at, check_at=check_at)
