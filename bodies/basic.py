"""The bodies that only compute. On small values they run inside the workflow, so they must stay deterministic."""

from collections.abc import Iterator
from datetime import datetime

from ..engine.bodies import Settings, StepContext, StepResult, Suspend, body
from ..engine.definition import Key, Word
from ..engine.durations import parse_duration
from ..engine.errors import Fault, StepError
from ..engine.jsondata import Json, as_text
from ..engine.templates.analysis import is_template


@body("pipeline.trigger", pure=True, inline=True)
def trigger() -> None:
    """Marks where a run starts."""


@body("pipeline.set", pure=True, inline=True)
def set_value(value: Json) -> Json:
    """Gives `value` as its output."""
    return value


@body("pipeline.fail", pure=True, inline=True)
def fail(message: Json = "failed") -> None:
    """Fails with `message`."""
    raise StepError(as_text(message))


def _wake(duration: str | None, until: str | None) -> Suspend:
    if duration is not None:
        return Suspend("timer", seconds=parse_duration(duration))
    try:
        moment = datetime.fromisoformat(str(until).strip().upper())
    except ValueError:
        raise ValueError(f"{until!r} is not a time: write it as 2027-03-01T09:00:00Z") from None
    if moment.tzinfo is None:
        raise ValueError(f"{until!r} names no time zone: add Z or an offset such as +01:00")
    return Suspend("timer", until=moment.timestamp())


def _check_sleep(settings: Settings) -> Iterator[Fault]:
    given = {name: as_text(settings[name]) for name in ("duration", "until") if name in settings}
    if len(given) != 1:
        yield Fault((), "flow.sleep needs exactly one of `duration` and `until`.", "Set one, as in `duration: 10m`.")
    elif not any(map(is_template, given.values())):
        try:
            _wake(given.get("duration"), given.get("until"))
        except ValueError as error:
            yield Fault(tuple(given), f"{error}.")


@body("flow.sleep", pure=True, inline=True, waits_for="timer", check=_check_sleep)
def sleep(duration: Word | None = None, until: Word | None = None) -> StepResult:
    """Waits on a durable timer, for `duration` or `until` an ISO 8601 time with a zone."""
    try:
        return StepResult(suspend=_wake(duration, until))
    except ValueError as error:
        raise StepError(str(error), retry=False) from None


@body("pipeline.get", pure=True, inline=True, reads=lambda settings: [as_text(settings.get("key"))])
def get(context: StepContext, key: Key) -> Json:
    """Gives the value of a key that a template cannot spell, such as `pr.title` or `2fa`; null if there is none."""
    return context.read(key)
