"""The state: steps' writes, folded in graph order, so that the result does not depend on timing."""

from itertools import pairwise
from typing import Protocol, TypeAlias

from .definition import STEP_ERRORS, StateReducer
from .errors import StepError
from .values import Data, Inline, Value, fold_of, inline, type_after, type_of

_TAKES_ONLY = {StateReducer.SUM: "number", StateReducer.MERGE_MAPS: "map"}
_FOLDS_REMEMBERED = 64


class Write(Data):
    value: Value
    by: str
    reducer: StateReducer = StateReducer.OVERRIDE


Writes: TypeAlias = dict[str, list[Write]]


class View(Protocol):
    """The state as some step sees it."""

    def __call__(self, key: str, /, *, remember: bool = True) -> Write | None:
        """A key's folded value, as one write by its last writer. May raise StepError.

        A fold that is remembered changes the `size` of later ones, and so where a step runs. A read that a replayed
        history may not have made must not be remembered.
        """


def nothing(key: str, *, remember: bool = True) -> None:
    """The view from outside a run."""


def check_write(key: str, write: Write) -> None:
    wanted, given = _TAKES_ONLY.get(write.reducer), type_of(write.value)
    if wanted and wanted != given:
        raise StepError(f"the reducer {write.reducer} needs a {wanted} for '{key}', and got {given}", retry=False)


def add_writes(into: Writes, more: Writes) -> None:
    """Appends later writes, dropping those that an override has made irrelevant."""
    for key, writes in more.items():
        if writes[0].reducer is StateReducer.OVERRIDE or key not in into:
            into[key] = list(writes)
        else:
            into[key].extend(writes)


def fold(key: str, earlier: Write | None, writes: list[Write]) -> Write:
    """`writes` on top of what the key held. Only the first of them may be an override."""
    if earlier and writes[0].reducer is not StateReducer.OVERRIDE:
        writes = [earlier, *writes]
    if len(writes) == 1 and writes[0].reducer is StateReducer.OVERRIDE:
        return writes[0]
    for before, write in pairwise(writes):
        wanted, held = _TAKES_ONLY.get(write.reducer), type_after(before.reducer, before.value)
        if wanted and wanted != held:
            raise StepError(
                f"step '{write.by}' writes '{key}' with the reducer {write.reducer}, which needs a {wanted}, "
                f"but step '{before.by}' left {held} there",
                retry=False,
            )
    return Write(fold_of([(write.reducer, write.value) for write in writes]), writes[-1].by)


def error_write(step_id: str, error: str | dict[str, str] | None) -> Writes:
    """Records a tolerated failure. None takes back one that an earlier round recorded."""
    return {STEP_ERRORS: [Write(inline({step_id: error}), step_id, StateReducer.MERGE_MAPS)]}


def standing_errors(folded: Write | None) -> Inline:
    errors = folded.value.data if folded and isinstance(folded.value, Inline) else {}
    return inline({step_id: error for step_id, error in errors.items() if error is not None})


def fold_all(writes: Writes) -> tuple[dict[str, Value], StepError | None]:
    """The value of every key, less any whose writers clash, and the first such clash."""
    state: dict[str, Value] = {}
    clash = None
    for key, each in writes.items():
        try:
            folded = fold(key, None, each)
        except StepError as error:
            clash = clash or error
            continue
        if key != STEP_ERRORS:
            state[key] = folded.value
        elif (errors := standing_errors(folded)).data:
            state[key] = errors
    return state, clash


class GraphState:
    """The writes of one list of steps, by their numbers in graph order, on top of an outer view."""

    def __init__(self, outer: View) -> None:
        self._outer = outer
        self._writes: dict[int, Writes] = {}
        self._writers: dict[str, int] = {}
        # In a chain each reader's writers are those of the reader before it plus one, so it folds one write.
        self._folds: dict[str, dict[int, Write]] = {}

    def record(self, number: int, writes: Writes) -> None:
        if writes:
            self._writes[number] = writes
            for key in writes:
                self._writers[key] = self._writers.get(key, 0) | 1 << number

    def read(self, steps: int, key: str, *, remember: bool = True) -> Write | None:
        """The fold of a key over the steps whose bits are set."""
        writers = left = self._writers.get(key, 0) & steps
        if not writers:
            return self._outer(key, remember=remember)
        folds = self._folds.setdefault(key, {})
        newest_first: list[Write] = []
        overridden = False
        while left and left not in folds and not overridden:
            number = left.bit_length() - 1
            left ^= 1 << number
            newest_first.extend(reversed(self._writes[number][key]))
            overridden = newest_first[-1].reducer is StateReducer.OVERRIDE
        earlier = None if overridden else folds[left] if left else self._outer(key, remember=remember)
        if not newest_first:
            return earlier
        folded = fold(key, earlier, newest_first[::-1])
        if remember:
            folds[writers] = folded
        if len(folds) > _FOLDS_REMEMBERED:
            del folds[next(iter(folds))]
        return folded

    def all_writes(self) -> Writes:
        writes: Writes = {}
        for number in sorted(self._writes):
            add_writes(writes, self._writes[number])
        return writes


class GrowingState:
    """Writes that are only ever added at the end, as a repeat's rounds add them, on top of an outer view."""

    def __init__(self, outer: View, writes: Writes) -> None:
        self._outer = outer
        self.writes = writes
        self._folds: dict[str, tuple[int, Write]] = {}

    def add(self, more: Writes) -> None:
        for key, writes in more.items():
            if writes[0].reducer is StateReducer.OVERRIDE:
                self._folds.pop(key, None)
        add_writes(self.writes, more)

    def read(self, key: str, *, remember: bool = True) -> Write | None:
        writes = self.writes.get(key)
        if not writes:
            return self._outer(key, remember=remember)
        count, folded = self._folds.get(key, (0, None))
        if count < len(writes):
            if count == 0 and writes[0].reducer is not StateReducer.OVERRIDE:
                folded = self._outer(key, remember=remember)
            folded = fold(key, folded, writes[count:])
            if remember:
                self._folds[key] = len(writes), folded
        return folded
