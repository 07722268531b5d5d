"""A flow's tree. Steps stay the maps that the file has, so that fields we do not know survive."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from ....engine.errors import Location
from ....engine.jsondata import Json
from ....engine.limits import JSON_DEPTH

FlowStep: TypeAlias = dict[str, Json]
FlowVersion: TypeAlias = dict[str, Json]

EMPTY, PIECE_TRIGGER = "EMPTY", "PIECE_TRIGGER"
PIECE, CODE, LOOP, ROUTER = "PIECE", "CODE", "LOOP_ON_ITEMS", "ROUTER"
TRIGGER_TYPES = (EMPTY, PIECE_TRIGGER)
ACTION_TYPES = (PIECE, CODE, LOOP, ROUTER)
NEXT, LOOP_BODY, CHILDREN, OUTCOMES = "nextAction", "firstLoopAction", "children", "continueOnFailureBranches"
CONDITION, FALLBACK = "CONDITION", "FALLBACK"
FIRST_MATCH, ALL_MATCH = "EXECUTE_FIRST_MATCH", "EXECUTE_ALL_MATCH"


class Slot(NamedTuple):
    """A place that holds a chain of steps, or could."""

    holder: Json
    key: str | int

    def get(self) -> Json:
        return self.holder.get(self.key) if isinstance(self.holder, dict) else self.holder[self.key]

    def set(self, step: FlowStep | None) -> None:
        if step is None and isinstance(self.holder, dict):
            self.holder.pop(self.key, None)
        else:
            self.holder[self.key] = step


class Visit(NamedTuple):
    step: FlowStep
    slot: Slot
    location: Location
    """Cut short in a deep tree."""
    loops: tuple[str, ...]
    """The loops around it, outermost first. Cut short likewise."""
    skipped: bool
    """It is marked `skip`, or is inside a step that is."""


def map_at(data: Json, *keys: str) -> dict[str, Json]:
    """The map at this path; an empty one where the file has anything else."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def option(step: FlowStep, name: str) -> bool:
    """`retryOnFailure` or `continueOnFailure`."""
    return map_at(step, "settings", "errorHandlingOptions", name).get("value") is True


def conditions_of(settings: dict[str, Json]) -> Iterator[dict[str, Json]]:
    """All those of a router that has the right shape."""
    tests = (branch["conditions"] for branch in settings["branches"] if branch["branchType"] == CONDITION)
    return (condition for groups in tests for group in groups for condition in group)


def inner_slots(step: FlowStep) -> Iterator[tuple[Location, Slot]]:
    """Those of its subtrees, in the order in which they run."""
    yield (LOOP_BODY,), Slot(step, LOOP_BODY)
    if isinstance(children := step.get(CHILDREN), list):
        yield from (((CHILDREN, index), Slot(children, index)) for index in range(len(children)))
    for key in ("onSuccess", "onFailure"):
        yield (OUTCOMES, key), Slot(map_at(step, OUTCOMES), key)


def walk(slot: Slot, location: Location = ()) -> Iterator[Visit]:
    """Every step from this slot on, each before its subtrees. A step may be changed while it is being visited."""
    waiting: list[tuple[Slot, Location, tuple[str, ...], bool]] = [(slot, location, (), False)]
    while waiting:
        slot, location, loops, in_skipped = waiting.pop()
        if not isinstance(step := slot.get(), dict):
            continue
        skipped = in_skipped or step.get("skip") is True
        yield Visit(step, slot, location, loops, skipped)
        waiting.append((Slot(step, NEXT), (*location, NEXT)[:JSON_DEPTH], loops, in_skipped))
        for path, inner in reversed(list(inner_slots(step))):
            around = (*loops, str(step.get("name")))[:JSON_DEPTH] if inner.key == LOOP_BODY else loops
            waiting.append((inner, (*location, *path)[:JSON_DEPTH], around, skipped))


def steps_of(version: FlowVersion) -> Iterator[FlowStep]:
    return (visit.step for visit in walk(Slot(version, "trigger")))


def text_slots(data: Json) -> Iterator[Slot]:
    """Where each string among the values of some JSON stands."""
    waiting = [data]
    while waiting:
        holder = waiting.pop()
        for key, item in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if isinstance(item, str):
                yield Slot(holder, key)
            elif isinstance(item, dict | list):
                waiting.append(item)


def rewrite_settings(step: FlowStep, change: Callable[[str], str]) -> None:
    """Changes every string of a step's settings that may hold expressions."""
    settings = map_at(step, "settings")
    open_to_change = {key: value for key, value in settings.items() if key != "sourceCode"}
    for slot in text_slots(open_to_change):
        slot.holder[slot.key] = change(slot.get())
    settings.update(open_to_change)
