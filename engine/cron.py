"""Cron expressions: from the ways in which people write them to the one that every tool reads."""

import re
from datetime import datetime
from typing import NamedTuple

_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "sunday monday tuesday wednesday thursday friday saturday"
_REMEDY = 'Write minute, hour, day of month, month and weekday, as in "0 3 * * *"; or @daily.'


class _Field(NamedTuple):
    cycle: range
    takes: str
    names: str = ""

    def number(self, word: str) -> int | None:
        """A name may be cut anywhere after its third letter, or end in an s, as Weds does."""
        if re.fullmatch(r"[0-9]{1,2}", word):
            value = 0 if self.names == _DAYS and int(word) == 7 else int(word)
            return value if value in self.cycle else None
        stem = word.lower().removesuffix("s")
        named = zip(self.cycle, self.names.split(), strict=False)
        return next((value for value, name in named if len(stem) >= 3 and name.startswith(stem)), None)


# By cronsim's names for them.
_FIELDS = {
    "minute": _Field(range(60), "The minute is 0 to 59."),
    "hour": _Field(range(24), "The hour is 0 to 23."),
    "day-of-month": _Field(range(1, 32), "The day is 1 to 31 and one that the month has, L or LW."),
    "month": _Field(range(1, 13), "The month is 1 to 12, or JAN to DEC.", _MONTHS),
    "day-of-week": _Field(range(7), "The weekday is 0 to 7, or SUN to SAT; or as in FRI#2 or 5L.", _DAYS),
}


def standard_cron(written: str) -> str:
    """What is standard already stays as it is written, and so does what makes no sense."""
    spaced = " ".join(written.replace("\N{EN DASH}", "-").split())
    parts = re.sub(r" ?([,/-]) ?", r"\1", _NAMED.get(spaced.lower(), spaced)).split()
    if len(parts) < len(_FIELDS):
        return spaced
    # A piece's own schedule may have seconds in front.
    for index, field in enumerate(_FIELDS.values(), -len(_FIELDS)):
        parts[index] = ",".join(_standard_term(field, term) for term in parts[index].split(","))
    return " ".join(parts)


def _standard_term(field: _Field, term: str) -> str:
    if term == "?":
        return "*"
    last_of_month = re.fullmatch(r"([0-7]|[a-z]+)#?L", term, re.IGNORECASE) if field.names == _DAYS else None
    if last_of_month and (day := field.number(last_of_month[1])) is not None:
        return term if re.fullmatch(r"\d.", term) else f"{day}L"
    term = re.sub(r"[A-Za-z]{4,}", lambda word: word[0] if field.number(word[0]) is None else word[0][:3], term)
    if not (span := re.fullmatch(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?", term)):
        return term
    first, last = field.number(span[1]), field.number(span[2])
    # Sunday is both 0 and 7, so a range is told by the digits where it has them.
    ends = [int(end) if re.fullmatch(r"[0-9]{1,2}", end) else field.number(end) or 0 for end in (span[1], span[2])]
    if first is None or last is None or ends[0] <= ends[1]:
        return term
    # It goes past the end, as 22-2 and FRI-MON do.
    size, lowest = len(field.cycle), field.cycle.start
    offsets = range(0, (last - first) % size + 1, int(span[3] or 1))
    return ",".join(str((first - lowest + offset) % size + lowest) for offset in offsets)


def cron_problem(expression: str) -> tuple[str, str] | None:
    """The cause and a remedy."""
    from cronsim import CronSim, CronSimError

    if (count := len(expression.split())) != len(_FIELDS):
        remedy = _REMEDY
        if expression.startswith(("TZ=", "CRON_TZ=")):
            remedy = "Give the zone a field of its own, as in `timezone: Europe/Madrid`."
        elif expression.startswith("@every"):
            remedy = "In place of `cron`, write an interval, as in `every: 5m`."
        elif count > len(_FIELDS):
            # A sixth field is seconds to some tools and the year to others, and those also number weekdays otherwise.
            remedy = f"Leave out the seconds and the year. {_REMEDY}"
        return f"it needs 5 fields, and has {count}", remedy
    try:
        return None if next(CronSim(expression, datetime(2000, 1, 1)), None) else ("no date fits it", _REMEDY)
    except (CronSimError, ValueError) as error:
        field = _FIELDS.get(str(error).removeprefix("Bad "))
        return str(error).lower(), f"{field.takes} {_REMEDY}" if field else _REMEDY


def overlong_step(expression: str) -> str | None:
    """The interval that was meant by a step which its field cannot hold: `*/90` minutes fires every hour."""
    for part, size, unit in zip(expression.split(), (60, 24, 31), "mhd", strict=False):
        if (step := re.fullmatch(r"\*/([0-9]{1,9})", part)) and int(step[1]) > size:
            return f"{int(step[1])}{unit}"
    return None
