"""Fitting text into GitHub's 65,536 characters, without losing any of it unseen."""

TEXT_CHARS = 65_000
"""Leaves room for a marker and a part's heading."""
MOST_PARTS = 5

_NOTE_CHARS = 100


def cut(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    kept = _start_of(text, size - _NOTE_CHARS)
    return f"{kept}\n\n[Cut here: {len(text) - len(kept):,} more characters are left out.]"


def parts_of(text: str) -> list[str]:
    parts: list[str] = []
    while len(text) > TEXT_CHARS and len(parts) < MOST_PARTS - 1:
        parts.append(_start_of(text, TEXT_CHARS))
        text = text[len(parts[-1]) :]
    parts.append(cut(text, TEXT_CHARS))
    if len(parts) == 1:
        return parts
    return [f"*Part {number} of {len(parts)}*\n\n{part}" for number, part in enumerate(parts, 1)]


def _start_of(text: str, size: int) -> str:
    """Whole lines, unless that would waste half of the room."""
    return text[: text.rfind("\n", size // 2, size) + 1 or size]
