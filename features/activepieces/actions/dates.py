"""The date helper."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from ....engine.context import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from .date_formats import DAYS, MONTHS, formatted, parsed
from .props import Props

# A difference is split as dayjs splits it, with months and years of average length.
_SECONDS = {"year": 365 * 86400, "month": 365 * 7200, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_SHIFT = re.compile(rf"([+-]?)([0-9]{{1,12}})({'|'.join(_SECONDS)})s?")


def _zone(props: Props, name: str) -> ZoneInfo:
    try:
        return ZoneInfo(props.text(name, "UTC"))
    except (KeyError, ValueError, OSError):
        props.refuse(name, "a time zone such as Europe/Madrid")


def _current(context: StepContext, props: Props) -> Json:
    return {"result": formatted(datetime.now(_zone(props, "timeZone")), props.text("timeFormat"))}


def _format(context: StepContext, props: Props) -> Json:
    moment = parsed(props.text("inputDate"), props.text("inputFormat"), _zone(props, "inputTimeZone"))
    return {"result": formatted(moment.astimezone(_zone(props, "outputTimeZone")), props.text("outputFormat"))}


def _shift(context: StepContext, props: Props) -> Json:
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


def _difference(context: StepContext, props: Props) -> Json:
    start, end = (parsed(props.text(name), props.text(f"{name}Format")) for name in ("startDate", "endDate"))
    left, parts = int(abs(end - start).total_seconds()), {}
    for unit, seconds in _SECONDS.items():
        count, left = divmod(left, seconds)
        parts[unit] = count if end > start else -count
    return _chosen(parts, props, "unitDifference")


def _parts(context: StepContext, props: Props) -> Json:
    moment = parsed(props.text("inputDate"), props.text("inputFormat")).astimezone(UTC)
    names = {"dayOfWeek": DAYS[moment.weekday()], "monthName": MONTHS[moment.month - 1]}
    return _chosen({unit: getattr(moment, unit) for unit in _SECONDS} | names, props, "unitExtract")


def _chosen(parts: dict[str, Json], props: Props, name: str) -> Json:
    units = [str(unit) for unit in props.items(name)]
    if not parts.keys() >= set(units):
        props.refuse(name, f"a list of {', '.join(parts)}")
    return {unit: parts[unit] for unit in units}


ACTIONS: dict[tuple[str, str], Callable[[StepContext, Props], object]] = {
    ("date-helper", "get_current_date"): _current,
    ("date-helper", "format_date"): _format,
    ("date-helper", "add_subtract_date"): _shift,
    ("date-helper", "date_difference"): _difference,
    ("date-helper", "extract_date_parts"): _parts,
}
