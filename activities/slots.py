"""A worker's places for steps, shared so that no run, pipeline or workspace can take them all."""

import asyncio
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple

_MOST_RESERVED = 50
_WAITING_IN_A_PIPELINE, _WAITING_IN_ALL = 1_000, 10_000


class Holder(NamedTuple):
    workspace: str
    pipeline: str
    family: str
    """A run, with the runs that it calls."""


class Slot(NamedTuple):
    holder: Holder
    is_reserved: bool


class Slots:
    """A step may run for days and cannot be put aside, so taking turns is not enough: a quarter is kept in reserve.

    Anyone may take the common slots. The reserved ones are only for those who hold few.
    """

    def __init__(self, size: int) -> None:
        self._free_reserved = reserved = min(size // 4, _MOST_RESERVED)
        self.free = size - reserved
        """Of the common ones."""
        self._most = [max(1, reserved * tenths // 10) for tenths in (8, 2, 1)]
        """Reserved slots for a workspace and for a pipeline, and slots of any kind for a run that wants one."""
        self._held: Counter[Hashable] = Counter()
        self._reserved: Counter[Hashable] = Counter()
        self._waiting: dict[Holder, deque[asyncio.Future[Slot]]] = {}
        self._waiting_in: Counter[Hashable] = Counter()

    def try_take(self, holder: Holder) -> Slot | None:
        if not self.has_room_for(holder):
            return None
        self._count(slot := Slot(holder, is_reserved=not self.free), 1)
        return slot

    async def take(self, holder: Holder) -> Slot:
        if slot := self.try_take(holder):
            return slot
        turn: asyncio.Future[Slot] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, deque()).append(turn)
        _add(self._waiting_in, (holder[:2], None), 1)
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:
            if turn.done():
                self.give_back(turn.result())
            else:
                self._leave(holder, turn)
            raise

    def give_back(self, slot: Slot) -> None:
        """It goes to the workspace that holds fewest, in that to the pipeline, and in that to the run."""
        self._count(slot, -1)
        while (self.free or self._free_reserved) and (ready := list(filter(self.has_room_for, self._waiting))):
            holder = min(ready, key=lambda one: [self._held[owner] for owner in _owners(one)])
            turn, taken = self._waiting[holder][0], self.try_take(holder)
            assert taken
            self._leave(holder, turn)
            turn.set_result(taken)

    def is_crowded(self, holder: Holder) -> bool:
        """Whether too many wait already."""
        return self._waiting_in[holder[:2]] >= _WAITING_IN_A_PIPELINE or self._waiting_in[None] >= _WAITING_IN_ALL

    def has_room_for(self, holder: Holder) -> bool:
        if self.free or not self._free_reserved:
            return bool(self.free)
        workspace, pipeline, run = _owners(holder)
        counts = self._reserved[workspace], self._reserved[pipeline], self._held[run]
        return all(count < most for count, most in zip(counts, self._most, strict=True))

    def _count(self, slot: Slot, change: int) -> None:
        _add(self._held, _owners(slot.holder), change)
        if slot.is_reserved:
            _add(self._reserved, _owners(slot.holder), change)
            self._free_reserved -= change
        else:
            self.free -= change

    def _leave(self, holder: Holder, turn: asyncio.Future[Slot]) -> None:
        _add(self._waiting_in, (holder[:2], None), -1)
        turns = self._waiting.pop(holder)
        turns.remove(turn)
        if turns:
            # At the back, so that those who hold equally many take turns.
            self._waiting[holder] = turns


def _owners(holder: Holder) -> tuple[Hashable, Hashable, Hashable]:
    return holder[:1], holder[:2], holder.family


def _add(counts: Counter[Hashable], keys: tuple[Hashable, ...], change: int) -> None:
    for key in keys:
        counts[key] += change
        if not counts[key]:
            del counts[key]
