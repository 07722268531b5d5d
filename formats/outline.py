"""What the YAML and JSON readers share: where each value stands, and the faults that either can meet."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from ..engine.errors import Fault
from ..engine.limits import JSON_DEPTH


class Outline(NamedTuple):
    """A value's line, which in a map is the line of its key, and the outlines of what it holds."""

    line: int
    children: Mapping[str | int, "Outline"] = MappingProxyType({})
    spelling: str | None = None
    """Of a YAML number that does not read back as it was typed, such as 3.10 or 0755."""


def too_deep(line: int) -> Fault:
    return Fault((), f"The file is nested deeper than the limit of {JSON_DEPTH} levels.", "Flatten it.", line=line)


def repeated_key(key: str, line: int, first_line: int) -> Fault:
    return Fault((), f"The key {key!r} is already set on line {first_line}.", "Keep one of the two.", line=line)


def unfit_number(spelling: str, line: int) -> Fault:
    shown = spelling if len(spelling) <= 40 else f"{spelling[:37]}..."
    return Fault((), f"{shown} is not a number that JSON can hold.", "Put it in quotes if it is text.", line=line)
