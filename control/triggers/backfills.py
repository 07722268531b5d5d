"""Backfills: a schedule's past slots wait in the store, and become runs a few at a time."""

import time
from collections import Counter
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Literal

from sqlalchemy import Connection
from typing_extensions import TypedDict

from ...engine.durations import iso
from ...engine.errors import Conflict, NotFound, Refused
from ...engine.limits import BACKFILL_SLOTS
from ...engine.scheduler.progress import RunStatus
from ...engine.triggers import SCHEDULE, ScheduleTrigger
from ...store import pipelines, slots, triggers
from ...store.tables.slots import Rerun, WaitingSlot
from ..access import audit
from ..callers import Caller
from ..jobs import FailureLog
from ..services import Services
from .firing import why_disabled
from .table import Trigger, trigger_by_id, trigger_of
from .ticks import inputs_by_repo, start_slot

Standing = Literal["completed", "failed", "open", "waiting", "unknown"]
_RUN_AGAIN: dict[Rerun, tuple[Standing, ...]] = {
    "none": (),
    "failed": ("failed",),
    "all": ("failed", "completed", "unknown"),
}


class LeftOut(TypedDict):
    completed: int
    failed: int
    open: int
    waiting: int
    unknown: int


class BackfillView(TypedDict):
    templateId: str
    timezone: str
    dryRun: bool
    runs: int
    first: str | None
    last: str | None
    leftOut: LeftOut
    hasFutureSlots: bool


@dataclass(frozen=True)
class Period:
    """The slots that a request names, up to now."""

    trigger: Trigger
    times: list[float]
    has_future_slots: bool


class _Past:
    """What has become of a pipeline's slots between two times."""

    def __init__(self, connection: Connection, trigger: Trigger, first: float, last: float) -> None:
        pipeline = trigger.workspace, trigger.template_id
        self._rows = {(row.planned_at, row.repo): row for row in slots.between(connection, *pipeline, first, last)}
        self._open, self._unknown = slots.open_families(connection, *pipeline), slots.unknown(connection, *pipeline)

    def why_not(self, planned_at: float, repo: str, rerun: Rerun) -> Standing | None:
        """None if the slot is to run."""
        standing: Standing
        if row := self._rows.get((planned_at, repo)) or self._rows.get((planned_at, "")):
            ended: Standing = "completed" if row.ending == RunStatus.COMPLETED else "failed"
            standing = "open" if row.run_id in self._open or row.ending is None else ended
        elif self._unknown and self._unknown.first_at <= planned_at <= self._unknown.last_at:
            standing = "unknown"
        else:
            return None
        return None if standing in _RUN_AGAIN[rerun] else standing


def find_schedule(connection: Connection, workspace: str, name: str) -> Trigger:
    """By its pipeline's id, or its own."""
    if not pipelines.by_id(connection, workspace, name) and (trigger := trigger_by_id(connection, workspace, name)):
        if trigger.event != SCHEDULE:
            raise Refused(f"Only a schedule has slots, and the type of the trigger '{name}' is {trigger.spec.type}.")
        return trigger
    pipelines.find(connection, workspace, name)
    if trigger := _schedule_of(connection, workspace, name):
        return trigger
    raise NotFound(f"The pipeline '{name}' has no schedule, and so no slots.")


def _schedule_of(connection: Connection, workspace: str, template_id: str) -> Trigger | None:
    return next(
        map(trigger_of, triggers.in_workspace(connection, workspace, template_id=template_id, event=SCHEDULE)), None
    )


def period_of(connection: Connection, workspace: str, name: str, start: str, end: str) -> Period:
    """Apart from `add_backfill`, so that no other write waits while a cron expression is worked through."""
    trigger, now = find_schedule(connection, workspace, name), time.time()
    spec = trigger.spec_as(ScheduleTrigger)
    first, last = spec.period(start, end)
    if first > now:
        raise Refused(f"{start} has not come yet in {spec.zone.key}. A backfill runs slots that have passed.")
    past = takewhile(lambda slot: slot <= min(last, now), spec.slots_after(first - 1))
    if len(times := list(islice(past, BACKFILL_SLOTS + 1))) > BACKFILL_SLOTS:
        raise Refused(
            f"That time has more than {BACKFILL_SLOTS:,} slots, the limit of a backfill. "
            f"Backfill up to {iso(times[-2])} first."
        )
    return Period(trigger, times, next(spec.slots_after(now), last + 1) <= last)


def plan_backfill(
    connection: Connection, services: Services, period: Period, rerun: Rerun
) -> tuple[list[tuple[float, str]], BackfillView]:
    """The slots to run, each with its repository."""
    trigger, times = period.trigger, period.times
    workspace, template_id = trigger.workspace, trigger.template_id
    if _schedule_of(connection, workspace, template_id) is None:
        raise Conflict(f"The schedule of '{template_id}' has just been removed.")
    if not pipelines.find(connection, workspace, template_id).enabled:
        raise Conflict(why_disabled(workspace, template_id))
    repos, waiting = (
        inputs_by_repo(connection, services, trigger),
        slots.waiting_keys(connection, workspace, template_id),
    )
    if len(times) * len(repos) > BACKFILL_SLOTS:
        raise Refused(
            f"That time has {len(times):,} slots for each of {len(repos):,} repositories, "
            f"and the limit of a backfill is {BACKFILL_SLOTS:,} in all. Name a shorter time."
        )
    past = _Past(connection, trigger, min(times, default=0), max(times, default=0))
    wanted = ((at, repo) for at in times for repo in repos)
    standings = {slot: "waiting" if slot in waiting else past.why_not(*slot, rerun) for slot in wanted}
    to_run, left = [slot for slot, standing in standings.items() if standing is None], Counter(standings.values())
    if len(waiting) + len(to_run) > BACKFILL_SLOTS:
        raise Conflict(
            f"{len(waiting):,} slots of '{template_id}' wait already, and {len(to_run):,} more would pass "
            f"the limit of {BACKFILL_SLOTS:,}. Name a shorter time, or wait."
        )
    return to_run, {
        "templateId": template_id,
        "timezone": trigger.spec_as(ScheduleTrigger).zone.key,
        "dryRun": True,
        "runs": len(to_run),
        "first": iso(to_run[0][0]) if to_run else None,
        "last": iso(to_run[-1][0]) if to_run else None,
        "leftOut": {
            "completed": left["completed"],
            "failed": left["failed"],
            "open": left["open"],
            "waiting": left["waiting"],
            "unknown": left["unknown"],
        },
        "hasFutureSlots": period.has_future_slots,
    }


def add_backfill(
    connection: Connection, services: Services, caller: Caller, period: Period, rerun: Rerun, parallel: int
) -> BackfillView:
    pipeline = caller.workspace, period.trigger.template_id
    slots.lock(connection, *pipeline)
    to_run, view = plan_backfill(connection, services, period, rerun)
    rows = [WaitingSlot(*pipeline, at, repo, rerun, parallel, caller.name, (caller.as_author,)) for at, repo in to_run]
    slots.add_waiting(connection, rows)
    about = {"runs": view["runs"], "first": view["first"], "last": view["last"], "rerun": rerun}
    audit.record(connection, caller, "backfill", f"templates/{pipeline[1]}", **about)
    return view | {"dryRun": False}


def cancel_backfill(connection: Connection, caller: Caller, name: str) -> int:
    """Gives how many slots were still waiting. Its open runs go on."""
    pipeline = caller.workspace, find_schedule(connection, caller.workspace, name).template_id
    slots.lock(connection, *pipeline)
    dropped = slots.remove_waiting(connection, *pipeline)
    audit.record(connection, caller, "cancel_backfill", f"templates/{pipeline[1]}", dropped=dropped)
    return dropped


class Backfills:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._failures = FailureLog("backfills")

    async def start_some(self) -> None:
        services = self._services
        if not await services.database.read_inline(slots.any_waiting):
            return
        for pipeline in await services.database.read(_with_room):
            try:
                await services.transact(_start_next, services, *pipeline)
            except Exception as error:
                self._failures.add(error)


def _with_room(connection: Connection) -> list[tuple[str, str]]:
    """A disabled pipeline's slots stay as they are."""
    found = [(row.workspace_id, row.template_id) for row in slots.backlogs(connection, only_enabled=True)]
    return [pipeline for pipeline in found if _room(connection, *pipeline)]


def _room(connection: Connection, workspace: str, template_id: str) -> int:
    parallel = max((row.parallel for row in slots.waiting(connection, workspace, template_id, 1)), default=0)
    return max(parallel - slots.count_backfilling(connection, workspace).get(template_id, 0), 0)


def _start_next(connection: Connection, services: Services, workspace: str, template_id: str) -> None:
    slots.lock(connection, workspace, template_id)
    if not (trigger := _schedule_of(connection, workspace, template_id)):
        slots.remove_waiting(connection, workspace, template_id)
        return
    if not pipelines.find(connection, workspace, template_id).enabled:
        return
    inputs = inputs_by_repo(connection, services, trigger)
    for slot in slots.waiting(connection, workspace, template_id, _room(connection, workspace, template_id)):
        at, repo = slot.planned_at, slot.repo
        slots.remove_waiting(connection, workspace, template_id, planned_at=at, repo=repo)
        # While it waited, the schedule may have fired it, or someone may have retried its run.
        if _Past(connection, trigger, at, at).why_not(at, repo, slot.rerun) is None:
            start_slot(connection, services, trigger, at, repo, inputs.get(repo, {}), slot)
