"""When to continue as new, so that no run meets Temporal's limits on history, and a replay stays quick."""

from temporalio import workflow

from .timers import Timers

_TURNS_A_HISTORY = 5_000
_MUST_AT_EVENTS = 20_000
_MUST_AT_BYTES = 25 * 1024 * 1024
_DRAIN_SECONDS = 3
_TURNS_BETWEEN_TRIES = 300


class ContinueAsNewPolicy:
    """Running bodies cannot be handed over, so new ones are held back until those have ended.

    One slow step would then stall every other branch, so the hold is given up after a moment and tried again later,
    until the history is so long that there is no choice.
    """

    def __init__(self, timers: Timers) -> None:
        self.turns = 0
        self._timers = timers
        self._next_try = 1
        self._timed_try = 0

    def is_due(self) -> bool:
        if self.turns <= _TURNS_A_HISTORY and not workflow.info().is_continue_as_new_suggested():
            return False
        return self.is_urgent() or self.turns >= self._next_try

    def is_urgent(self) -> bool:
        info = workflow.info()
        return info.get_current_history_length() > _MUST_AT_EVENTS or info.get_current_history_size() > _MUST_AT_BYTES

    def limit_the_hold(self) -> None:
        if self._timed_try != self._next_try:
            self._timed_try = self._next_try
            # Requests have the positive keys.
            self._timers.set(-self._next_try, self._timers.now + _DRAIN_SECONDS, "continue as new", self._put_off)

    def _put_off(self) -> None:
        self._next_try = max(self.turns, self._next_try) + _TURNS_BETWEEN_TRIES
