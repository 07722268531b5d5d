"""The files that Python scripts name in `file`, which travel with a version as its `files` do."""

import re
from collections.abc import Iterator
from typing import Any

from .errors import Location

PYTHON_SCRIPT = "pipeline.pythonScript"

_PATH = re.compile(r"(?:\.\.?/)*((?:[^/]+/)*[^/]+)")


def name_in_run(file: object) -> str | None:
    """Its path in the run's directory. None if it is no plain path from the pipeline's folder."""
    if not isinstance(file, str) or not file.isprintable() or re.search(r"[*?\[\\]|\{[{%]", file):
        return None
    found = _PATH.fullmatch(file)
    return found[1] if found and {".", ".."}.isdisjoint(found[1].split("/")) else None


def script_files(document: Any) -> dict[Location, str]:
    """Each as it is written, by the place of its first mention. The document need not be valid."""
    first: dict[str, Location] = {}
    for at, file in _named(document, ()):
        first.setdefault(file, at)
    return {at: file for file, at in first.items()}


def _named(holder: Any, at: Location) -> Iterator[tuple[Location, str]]:
    if not isinstance(holder, dict):
        return
    settings = holder.get("with")
    if holder.get("bodyKey") == PYTHON_SCRIPT and isinstance(settings, dict) and name_in_run(settings.get("file")):
        yield (*at, "with", "file"), settings["file"]
    for key in ("steps", "finally"):
        for index, step in enumerate(holder[key] if isinstance(holder.get(key), list) else ()):
            yield from _named(step, (*at, key, index))
