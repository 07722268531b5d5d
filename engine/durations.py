"""Durations (`30s`) and rates (`60/1m`) as a pipeline file spells them."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*(ms|s|m|h|d)\s*", re.IGNORECASE | re.ASCII)
_RATE = re.compile(r"\s*([0-9]{1,9})\s*/(.*)", re.DOTALL)
LONGEST_SECONDS = 3650 * _SECONDS["d"]


def parse_duration(text: str) -> float:
    """Seconds. Raises ValueError."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a duration: write a number and a unit, as in 500ms, 30s, 10m, 24h or 7d")
    if match[2] == "M":
        raise ValueError(f"{text!r} could mean minutes or months: write m for minutes, or count in days")
    seconds = float(match[1]) * _SECONDS[match[2].lower()]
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
