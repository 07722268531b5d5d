"""Every error that Stepwell raises on purpose."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from types import MappingProxyType
from typing import Literal, Self

Location = tuple[str | int, ...]
"""Keys and indexes from the top of a document, spelt as in the file: `("steps", 2, "with", "url")`."""


class StepwellError(Exception):
    """The root of Stepwell's errors. The message is written for the user."""

    http_status = 500


class Refused(StepwellError):
    """The request is wrong as it stands: a bad file, input or usage."""

    http_status = 422
    facts: Mapping[str, object] = MappingProxyType({})

    def with_facts(self, **facts: object) -> Self:
        """For a program to read, beside the message."""
        self.facts = facts
        return self


class TooLarge(Refused):
    """Something is past a stated limit."""

    http_status = 413


class NotFound(Refused):
    """The thing named does not exist in this workspace."""

    http_status = 404


class Conflict(Refused):
    """The request is well formed, but the thing is in no state to take it."""

    http_status = 409


class Forbidden(Refused):
    """The caller is known, and may not do this."""

    http_status = 403


@dataclass(frozen=True)
class Fault:
    """One thing wrong with a pipeline. `formats` turns its location into a file and a line."""

    location: Location
    message: str
    remedy: str = ""
    severity: Literal["error", "warning"] = "error"
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line) if part)
        return " ".join(part for part in (place, f"{self.severity}:", self.message, self.remedy) if part)


class InvalidPipeline(Refused):
    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n".join(map(str, faults)))
        self.faults = list(faults)


class StepError(StepwellError):
    """Fails the attempt with this message.

    `retry=False` skips the step's `retryPolicy`, and `retry_after` is the least number of seconds before the
    next attempt. `fatal=True` fails the whole run, even under `continueOnFail`.
    """

    def __init__(
        self, message: str, *, retry: bool = True, retry_after: float | None = None, fatal: bool = False
    ) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after
        self.fatal = fatal
        self.did_nothing = False
        """A body sets it where it knows that it failed before any effect."""


class OutcomeUnknown(StepError):
    """The effect may or may not have happened. Fatal if the step is not idempotent; otherwise a plain failure."""


class TemplateError(StepError):
    """A template does not parse or cannot be rendered."""


@contextmanager
def before_any_effect(is_so: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Marks a failure in the block, so that a retry of the run needs no `force` for it."""
    try:
        yield
    except StepError as error:
        error.did_nothing = is_so()
        raise


def nearest(word: str, choices: Iterable[str]) -> str | None:
    folded = {choice.casefold().replace("_", ""): choice for choice in choices}
    near = get_close_matches(word.casefold().replace("_", ""), folded, n=1)
    return folded[near[0]] if near else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or nothing where none is near."""
    near = nearest(word, choices)
    return f"Did you mean '{near}'?" if near else ""
