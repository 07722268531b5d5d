"""A use case's refusal, as a step meets it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..engine.errors import Refused, StepError


@contextmanager
def failing_if_refused() -> Iterator[None]:
    """Another attempt would be refused too, so there is none."""
    try:
        yield
    except Refused as error:
        raise StepError(str(error), retry=False) from None
