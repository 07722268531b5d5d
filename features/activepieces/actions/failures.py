"""A step's failure, as a flow sees it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ....engine.context import StepContext
from ....engine.errors import OutcomeUnknown, StepError
from ....engine.jsondata import Json, parse
from ....engine.limits import ERROR_CHARS
from ..node.host import Thrown
from .javascript import stringify, text_of

_MARK = "__apErrorVersion"


@contextmanager
def as_a_flow_fails(context: StepContext) -> Iterator[None]:
    """A flow retries any failure, bad input included, and one that goes on may read the status of an HTTP error."""
    try:
        yield
    except StepError as error:
        if error.fatal or isinstance(error, OutcomeUnknown):
            raise
        details = error.details if isinstance(error, Thrown) else {}
        told = context.step.continue_on_fail and details.get("status")
        raise StepError(_described(str(error), details) if told else str(error)) from None


def error_message(failure: str) -> str:
    """`error.message`, which is JSON in a string."""
    with suppress(ValueError):
        if isinstance(described := parse(failure), dict) and _MARK in described:
            return failure
    return _described(failure, {})


def _described(message: str, details: dict[str, Json]) -> str:
    described = {_MARK: 1, "message": message, "errorName": details.get("errorName", "Error"), "raw": message}
    if "status" in details:
        # It travels as the step's error, which would no longer be JSON if it were cut to that limit.
        short = f"the service answered {details['status']}"
        described |= {"message": short, "raw": short, "status": details["status"]}
        whole = described | {"responseBody": details.get("responseBody")}
        start = described | {"responseBody": text_of(details.get("responseBody"))[:500]}
        described = whole if len(stringify(whole)) < ERROR_CHARS else start
    return stringify(described)
