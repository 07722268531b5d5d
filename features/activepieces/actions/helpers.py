"""The actions that only compute: the mapper, and the flow, text, math, JSON and date helpers.

Dates are read and written in the format tokens of dayjs.
"""

import math
import operator
import random
import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo

from ....engine.bodies import StepContext, StepResult
from ....engine.errors import StepError
from ....engine.jsondata import Json, parse
from .javascript import EPOCH, Props, as_json, evaluate, instant_of, stringify


def _mapping(context: StepContext, props: Props) -> Json:
    return props.json("mapping")


def _stop(context: StepContext, props: Props) -> StepResult:
    return StepResult({"success": True, "message": "Flow execution stopped"}, stop=True)


def _fail(context: StepContext, props: Props) -> None:
    raise StepError(props.text("message", "the flow was told to fail"))


def _concat(context: StepContext, props: Props) -> Json:
    return evaluate("texts.join(separator)", {"texts": props.items("texts"), "separator": props.text("separator", "")})


def _split(context: StepContext, props: Props) -> list[str]:
    text, delimiter = props.text("text"), props.text("delimiter")
    return text.split(delimiter) if delimiter else list(text)


# Patterns are JavaScript's, and its engine stops one that runs away.
def _replace(context: StepContext, props: Props) -> Json:
    given = {"text": props.text("text"), "pattern": props.text("searchValue"), "by": props.text("replaceValue", "")}
    flags = "" if props.flag("replaceOnlyFirst") else "g"
    return evaluate("text.replace(RegExp(pattern, flags), by)", given | {"flags": flags})


def _find(flags: str, context: StepContext, props: Props) -> Json:
    given = {"text": props.text("text"), "pattern": props.text("expression")}
    found = evaluate("text.match(RegExp(pattern, flags))", given | {"flags": flags + "i" * props.flag("ignoreCase")})
    return found or [] if flags else found


def _default(context: StepContext, props: Props) -> str:
    return props.text("value") if props.text("value", "").strip() else props.text("defaultString")


def _calculate(work: Callable[[float, float], float], context: StepContext, props: Props) -> Json:
    try:
        return as_json(work(props.number("first_number"), props.number("second_number")))
    except ZeroDivisionError:
        raise StepError("it divides by zero") from None
    except (ValueError, OverflowError):
        return None


def _between(low: float, high: float) -> float:
    return math.floor(random.random() * (high - low + 1) + low)


def _from_text(context: StepContext, props: Props) -> Json:
    try:
        return parse(props.text("text"))
    except ValueError as error:
        props.refuse("text", f"JSON ({error})")


def _to_text(context: StepContext, props: Props) -> str:
    return stringify(props.json("json"))


MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()  # noqa: SIM905
# A difference is split as dayjs splits it, with months and years of average length.
_SECONDS = {"year": 365 * 86400, "month": 365 * 7200, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SHIFT = re.compile(rf"([+-]?)([0-9]{{1,12}})({'|'.join(_SECONDS)})s?")


def _offset(moment: datetime, separator: str) -> str:
    return f"{moment:%z}"[:3] + separator + f"{moment:%z}"[3:5]


def _ordinal(day: int) -> str:
    return f"{day}{'th' if day // 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"


_TWO = r"\d\d?"
# For each token: how it is written, the field that it is read into, and what it looks like.
_TOKENS: dict[str, tuple[Callable[[datetime], object], str, str]] = {
    "YYYY": (lambda at: f"{at.year:04}", "year", r"\d{4}"),
    "YY": (lambda at: f"{at:%y}", "short_year", r"\d\d"),
    "MMMM": (lambda at: MONTHS[at.month - 1], "month_name", "|".join(MONTHS)),
    "MMM": (lambda at: MONTHS[at.month - 1][:3], "month_name", "|".join(name[:3] for name in MONTHS)),
    "MM": (lambda at: f"{at:%m}", "month", _TWO),
    "M": (lambda at: at.month, "month", _TWO),
    **dict.fromkeys(("DDDD", "dddd"), (lambda at: DAYS[at.weekday()], "", "[a-z]+")),
    **dict.fromkeys(("DDD", "ddd"), (lambda at: DAYS[at.weekday()][:3], "", "[a-z]+")),
    "dd": (lambda at: DAYS[at.weekday()][:2], "", "[a-z]+"),
    "d": (lambda at: at.isoweekday() % 7, "", r"\d"),
    "DD": (lambda at: f"{at:%d}", "day", _TWO),
    "Do": (lambda at: _ordinal(at.day), "day", r"\d\d?(?:st|nd|rd|th)"),
    "D": (lambda at: at.day, "day", _TWO),
    "HH": (lambda at: f"{at:%H}", "hour", _TWO),
    "H": (lambda at: at.hour, "hour", _TWO),
    "hh": (lambda at: f"{at:%I}", "hour", _TWO),
    "h": (lambda at: at.hour % 12 or 12, "hour", _TWO),
    "mm": (lambda at: f"{at:%M}", "minute", _TWO),
    "m": (lambda at: at.minute, "minute", _TWO),
    "ss": (lambda at: f"{at:%S}", "second", _TWO),
    "s": (lambda at: at.second, "second", _TWO),
    "SSS": (lambda at: f"{at:%f}"[:3], "millisecond", r"\d{3}"),
    "A": (lambda at: "PM" if at.hour >= 12 else "AM", "half", "[ap]m"),
    "a": (lambda at: "pm" if at.hour >= 12 else "am", "half", "[ap]m"),
    "ZZ": (lambda at: _offset(at, ""), "zone", r"Z|[+-]\d\d:?\d\d"),
    "Z": (lambda at: _offset(at, ":"), "zone", r"Z|[+-]\d\d:?\d\d"),
    "Q": (lambda at: (at.month + 2) // 3, "", r"\d"),
    "X": (lambda at: (at - EPOCH) // timedelta(seconds=1), "seconds", r"-?\d+(?:\.\d+)?"),
    "x": (lambda at: (at - EPOCH) // timedelta(milliseconds=1), "milliseconds", r"-?\d+"),
}
_PART = re.compile(rf"\[([^\[\]]*)\]|({'|'.join(_TOKENS)})|(.)", re.S)
_DAY_OR_MONTH_FIRST = re.compile(r"\s*+\d\d?[-/.]\d")
_LONGEST = 200


def formatted(moment: datetime, format: str) -> str:
    return _PART.sub(lambda part: str(_TOKENS[part[2]][0](moment)) if part[2] else part[1] or part[3] or "", format)


def parsed(text: str, format: str, zone: tzinfo = UTC) -> datetime:
    """Text that does not have the format is read as JavaScript reads a date, if that cannot swap day and month."""
    try:
        moment = _by_format(text.strip(), format, zone) if len(text) + len(format) <= _LONGEST else None
    except (ValueError, OverflowError):
        moment = None
    if moment is None and (format.startswith("M") or not _DAY_OR_MONTH_FIRST.match(text)):
        moment = instant_of(text, zone)
    if moment is None:
        raise StepError(f"the date is not in the format {format[:_LONGEST]}")
    return moment


def _by_format(text: str, format: str, zone: tzinfo) -> datetime | None:
    fields: dict[str, str] = {}
    at = 0
    for literal, token, other in _PART.findall(format):
        _, field, pattern = _TOKENS[token] if token else (None, "", re.escape(literal or other))
        if not (found := re.compile(pattern, re.IGNORECASE | re.ASCII).match(text, at)):
            return None
        fields[field], at = found[0].lower(), found.end()
    if at < len(text):
        return None
    if "seconds" in fields or "milliseconds" in fields:
        return EPOCH + timedelta(0, float(fields.get("seconds", 0)), 0, int(fields.get("milliseconds", 0)))
    year, month, hour = (
        int(fields.get(*pair)) for pair in (("year", datetime.now(zone).year), ("month", 1), ("hour", 0))
    )
    if short := fields.get("short_year"):
        year = int(short) + (1900 if int(short) > 68 else 2000)
    if name := fields.get("month_name"):
        month = [one[:3].lower() for one in MONTHS].index(name[:3]) + 1
    if half := fields.get("half"):
        hour = hour % 12 + 12 * (half == "pm")
    if offset := fields.get("zone"):
        zone = datetime.strptime(offset.upper(), "%z").tzinfo or zone
    minute, second, millisecond = (int(fields.get(name, 0)) for name in ("minute", "second", "millisecond"))
    day = int(fields.get("day", "1").rstrip("stndrh"))
    return datetime(year, month, day, hour, minute, second, 1000 * millisecond, zone)


def _zone(props: Props, name: str) -> ZoneInfo:
    try:
        return ZoneInfo(props.text(name, "UTC"))
    except (KeyError, ValueError, OSError):
        props.refuse(name, "a time zone such as Europe/Madrid")


def _current_date(context: StepContext, props: Props) -> Json:
    return {"result": formatted(datetime.now(_zone(props, "timeZone")), props.text("timeFormat"))}


def _format_date(context: StepContext, props: Props) -> Json:
    moment = parsed(props.text("inputDate"), props.text("inputFormat"), _zone(props, "inputTimeZone"))
    return {"result": formatted(moment.astimezone(_zone(props, "outputTimeZone")), props.text("outputFormat"))}


def _shift_date(context: StepContext, props: Props) -> Json:
    zone, expression = _zone(props, "timeZone"), "".join(props.text("expression").lower().split())
    if _SHIFT.sub("", expression):
        props.refuse("expression", "like `+ 1 year - 3 day`")
    moment = parsed(props.text("inputDate"), props.text("inputDateFormat")).astimezone(zone)
    sign = "+"
    try:
        for given, count, unit in _SHIFT.findall(expression):
            sign = given or sign
            moment = _added(moment, int(sign + count), unit)
        if props.has("timeZone") and (props.flag("useCurrentTime") or props.has("setTime")):
            clock = (
                datetime.now(zone)
                if props.flag("useCurrentTime")
                else datetime.strptime(props.text("setTime"), "%H:%M")
            )
            moment = moment.replace(hour=clock.hour, minute=clock.minute, second=0, microsecond=0)
    except (ValueError, OverflowError) as error:
        raise StepError(f"the date cannot be worked out: {error}") from None
    return {"result": formatted(moment, props.text("outputFormat"))}


def _added(moment: datetime, count: int, unit: str) -> datetime:
    """Days and more follow the calendar, and less than a day is time that passes."""
    if unit in ("year", "month"):
        year, month = divmod(moment.year * 12 + moment.month - 1 + count * (12 if unit == "year" else 1), 12)
        return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))
    span = timedelta(seconds=count * _SECONDS[unit])
    return moment + span if unit == "day" else (moment.astimezone(UTC) + span).astimezone(moment.tzinfo)


def _date_difference(context: StepContext, props: Props) -> Json:
    start, end = (parsed(props.text(name), props.text(f"{name}Format")) for name in ("startDate", "endDate"))
    left, parts = int(abs(end - start).total_seconds()), {}
    for unit, seconds in _SECONDS.items():
        count, left = divmod(left, seconds)
        parts[unit] = count if end > start else -count
    return _chosen(parts, props, "unitDifference")


def _date_parts(context: StepContext, props: Props) -> Json:
    moment = parsed(props.text("inputDate"), props.text("inputFormat")).astimezone(UTC)
    names = {"dayOfWeek": DAYS[moment.weekday()], "monthName": MONTHS[moment.month - 1]}
    return _chosen({unit: getattr(moment, unit) for unit in _SECONDS} | names, props, "unitExtract")


def _chosen(parts: dict[str, Json], props: Props, name: str) -> Json:
    units = [str(unit) for unit in props.items(name)]
    if not parts.keys() >= set(units):
        props.refuse(name, f"a list of {', '.join(parts)}")
    return {unit: parts[unit] for unit in units}


ACTIONS: dict[tuple[str, str], Callable[[StepContext, Props], object]] = {
    ("data-mapper", "advanced_mapping"): _mapping,
    ("flow-helper", "stopFlow"): _stop,
    ("flow-helper", "failFlow"): _fail,
    ("text-helper", "concat"): _concat,
    ("text-helper", "split"): _split,
    ("text-helper", "replace"): _replace,
    ("text-helper", "find"): partial(_find, ""),
    ("text-helper", "find_all"): partial(_find, "g"),
    ("text-helper", "defaultValue"): _default,
    ("math-helper", "addition_math"): partial(_calculate, operator.add),
    ("math-helper", "subtraction_math"): partial(_calculate, lambda first, second: second - first),
    ("math-helper", "multiplication_math"): partial(_calculate, operator.mul),
    ("math-helper", "division_math"): partial(_calculate, operator.truediv),
    ("math-helper", "modulo_math"): partial(_calculate, math.fmod),
    ("math-helper", "generateRandom_math"): partial(_calculate, _between),
    ("json", "convert_text_to_json"): _from_text,
    ("json", "convert_json_to_text"): _to_text,
    ("date-helper", "get_current_date"): _current_date,
    ("date-helper", "format_date"): _format_date,
    ("date-helper", "add_subtract_date"): _shift_date,
    ("date-helper", "date_difference"): _date_difference,
    ("date-helper", "extract_date_parts"): _date_parts,
}
