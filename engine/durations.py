"""Durations and rates as people write them, and times as the API spells them."""

import re
from datetime import UTC, datetime
from typing import overload

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNITS = {
    spelling: unit
    for unit, words in {
        "ms": "msec msecs millisecond milliseconds",
        "s": "sec secs second seconds",
        "m": "min mins minute minutes",
        "h": "hr hrs hour hours",
        "d": "day days",
        "w": "week weeks",
    }.items()
    for spelling in (unit, *words.split())
}
_PART = re.compile(r"\s*+([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*+([A-Za-z]++)\s*+")
_DURATION = re.compile(f"(?:{_PART.pattern}){{1,{len(_SECONDS)}}}")
_RATE = re.compile(r"\s*([0-9]{1,9})\s*/(.*)", re.DOTALL)
LONGEST_SECONDS = 3650 * _SECONDS["d"]


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError."""
    parts = _PART.findall(text) if _DURATION.fullmatch(text) else []
    sizes = [_SECONDS[_UNITS[unit.lower()]] for _, unit in parts if unit.lower() in _UNITS]
    # Units must fall, since `1m30m` is more likely a slip than a sum.
    if not parts or len(sizes) < len(parts) or sizes != sorted(set(sizes), reverse=True):
        raise ValueError(f"{text[:128]!r} is not a duration: write a number and a unit, as in 500ms, 30s, 1h30m or 7d")
    if parts[0][1] == "M":
        raise ValueError(f"{text!r} could mean minutes or months: write m for minutes, or count in days")
    seconds = sum(float(count) * size for (count, _), size in zip(parts, sizes, strict=True))
    if seconds > LONGEST_SECONDS:
        raise ValueError(f"{text!r} is longer than the limit of {format_duration(LONGEST_SECONDS)}")
    return seconds


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "m", "s"):
        if seconds >= _SECONDS[unit] and seconds % _SECONDS[unit] == 0:
            return f"{int(seconds // _SECONDS[unit])}{unit}"
    return f"{round(seconds * 1000)}ms"


def parse_rate(text: str) -> float:
    """Seconds from one start to the next. Raises ValueError."""
    match = _RATE.fullmatch(text)
    if not match or int(match[1]) == 0:
        raise ValueError(f"{text!r} is not a rate: write a count from 1 and a duration, as in 60/1m")
    seconds = parse_duration(match[2])
    if not seconds:
        raise ValueError(f"{text!r} sets no limit: write a duration longer than zero, as in 60/1m")
    return seconds / int(match[1])


@overload
def iso(seconds: float) -> str: ...
@overload
def iso(seconds: None) -> None: ...
def iso(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
