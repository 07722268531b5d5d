"""`files` and `artifacts`: patterns that must stay inside their folder."""

from collections.abc import Callable
from pathlib import PureWindowsPath

from ..errors import Location
from ..templates.analysis import is_template


def leaves_folder(path: str) -> bool:
    # Windows' rules take both kinds of slash, so they cover a file written anywhere.
    parsed = PureWindowsPath(path)
    return bool(parsed.anchor) or ".." in parsed.parts or path.startswith("~/")


def check_globs(globs: list[str], at: Location, folder: str, error: Callable[[Location, str, str], None]) -> None:
    for index, glob in enumerate(globs):
        remedy = f"Write a pattern relative to {folder}, as in reports/*.csv."
        if not PureWindowsPath(glob.strip()).parts or "\0" in glob:
            error((*at, index), f"`{at[-1]}` has the pattern {glob[:200]!r}, which names no file.", remedy)
        elif leaves_folder(glob):
            error((*at, index), f"`{at[-1]}` has the pattern {glob[:200]!r}, which leaves {folder}.", remedy)
        elif is_template(glob):
            error((*at, index), f"`{at[-1]}` takes no templates.", "Use * for the part that varies.")
