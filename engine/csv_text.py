"""Values as the cells of a CSV file that is safe to open in a spreadsheet."""

import re

from .jsondata import Json, as_text

# The last four are the full-width signs, which spreadsheets in some locales take for formulas too.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(?:[.,][0-9]+)?(?:[eE][+-]?[0-9]+)?")


def cell(value: Json) -> str:
    """Text that would be run as a formula gets an apostrophe before it. Null is empty."""
    text = "" if value is None else as_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
