"""A trigger of type `piece`, as far as it can be checked without installing the piece."""

from ..definition import PipelineTrigger
from ..errors import Location
from ..pieces import package_of, pinned
from .findings import Findings

_REMEDY = "`stepwell pieces show NAME` gives a piece's version and triggers."


def check_piece_trigger(trigger: PipelineTrigger, at: Location, findings: Findings) -> None:
    for key, read in (("piece", package_of), ("version", pinned), ("trigger", str)):
        if (given := getattr(trigger, key)) is None:
            if not findings.is_unread((*at, key)):
                findings.error(at, f"A piece trigger needs `{key}`.", _REMEDY)
            continue
        try:
            read(given)
        except ValueError as error:
            findings.error((*at, key), f"{error}.", _REMEDY)
