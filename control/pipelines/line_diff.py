"""Unified diffs of texts of any length."""

import difflib
from collections.abc import Iterator

_MOST_PAIRS = 25_000_000


def unified_diff(old: list[str], new: list[str], old_name: str, new_name: str) -> Iterator[str]:
    """difflib may compare every line with every other, so a long text's changes are given as one hunk."""
    if len(old) * len(new) <= _MOST_PAIRS:
        yield from difflib.unified_diff(old, new, old_name, new_name, lineterm="")
    elif old != new:
        head = _lines_in_common(old, new)
        tail = _lines_in_common(old[head:][::-1], new[head:][::-1])
        gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
        ranges = f"-{head + bool(gone)},{len(gone)} +{head + bool(come)},{len(come)}"
        yield from (f"--- {old_name}", f"+++ {new_name}", f"@@ {ranges} @@")
        yield from (f"-{line}" for line in gone)
        yield from (f"+{line}" for line in come)


def _lines_in_common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))
