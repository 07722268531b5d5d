"""Cron expressions as people write them."""

import json
from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.app import load_registry
from stepwell.formats.registry import read_pipeline
from support.steps import put

REGISTRY = load_registry(())
START = datetime(2027, 1, 1, tzinfo=UTC)
DAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"]


def read(cron):
    pipeline = {"id": "p", "triggers": [{"type": "schedule", "cron": cron}], "steps": [put("a", 1)]}
    return read_pipeline(json.dumps(pipeline).encode(), REGISTRY)


def times(cron, days):
    found = read(cron)
    assert found.faults == []
    end = (START + timedelta(days)).timestamp()
    slots = found.definition.triggers[0].slots_after(START.timestamp() - 1)
    return [datetime.fromtimestamp(slot, UTC) for slot in takewhile(lambda slot: slot < end, slots)]


@pytest.mark.parametrize(
    ("written", "weekdays"),
    [
        *((spelling, "12345") for spelling in ("MON-FRI", "mon-fri", "Monday-Friday", "Mon - Fri", "MON\u2013FRI")),
        *((spelling, "7") for spelling in ("0", "7", "SUN", "sunday", "07")),
        *((spelling, "67") for spelling in ("SAT-SUN", "6-0", "6-7", "sat,sun", "Saturday, Sunday")),
        *((spelling, "1234567") for spelling in ("MON-SUN", "SUN-SAT", "0-7", "?")),
        *((spelling, "135") for spelling in ("1-5/2", "MON-FRI/2", "Mon, Weds ,Fri")),
        ("Tues,Thurs", "24"),
        ("FRI-MON", "1567"),
        ("7-2", "127"),
        ("FRI-TUE/2", "257"),
    ],
)
def test_weekdays(written, weekdays):
    assert sorted(str(time.isoweekday()) for time in times(f"0 9 * * {written}", 7)) == list(weekdays)


@pytest.mark.parametrize(
    ("cron", "days", "shown_as", "expected"),
    [
        ("*/15 4 * * *", 1, "%M", "00 15 30 45"),
        ("5/10 4 * * *", 1, "%M", "05 15 25 35 45 55"),
        ("1,10-12,40-50/5 4 * * *", 1, "%M", "01 10 11 12 40 45 50"),
        ("58-1 4 * * *", 1, "%M", "00 01 58 59"),
        ("0 22-2 * * *", 1, "%H", "00 01 02 22 23"),
        ("0 21-3/2 * * *", 1, "%H", "01 03 21 23"),
        ("  05\t09   *  *\u00a0*\n", 1, "%H:%M", "09:05"),
        ("0 0 1 JAN,jul *", 365, "%m", "01 07"),
        ("0 0 1 January-March ?", 365, "%m", "01 02 03"),
        ("0 0 1 Sept *", 365, "%m", "09"),
        ("0 0 1 NOV-FEB *", 365, "%m", "01 02 11 12"),
        ("0 0 1 */3 *", 365, "%m", "01 04 07 10"),
        ("0 0 ? * MON", 31, "%d", "04 11 18 25"),
        ("0 0 15 * ?", 31, "%d", "15"),
        ("0 0 30-2 * *", 31, "%d", "01 02 30 31"),
        ("0 0 L * *", 59, "%m-%d", "01-31 02-28"),
        ("0 0 * * Monday#2", 31, "%d", "11"),
        *((f"0 0 * * {last}", 31, "%d", "29") for last in ("5L", "FRIL", "fri#L")),
    ],
)
def test_names_ranges_and_steps(cron, days, shown_as, expected):
    assert " ".join(f"{time:{shown_as}}" for time in times(cron, days)) == expected


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 6), st.integers(0, 6), st.integers(1, 3), st.integers(3, 9))
def test_a_range_of_weekdays_is_walked_forward_from_its_first(first, length, step, letters):
    days = [(first + offset) % 7 for offset in range(length + 1)]
    cron = f"0 0 * * {DAYS[days[0]][:letters]}-{DAYS[days[-1]][:letters].title()}/{step}"
    assert {time.isoweekday() % 7 for time in times(cron, 7)} == set(days[::step])


@pytest.mark.parametrize(
    ("cron", "severity", "words"),
    [
        ("0 24 * * *", "error", "0 to 23"),
        ("0 9 * * MONTAG", "error", "SUN to SAT"),
        ("0 9 * * 8-2", "error", "0 to 7"),
        ("0 9 * * MON-", "error", "0 to 7"),
        ("0 0 9 * * ?", "error", "seconds"),
        ("@every 5m", "error", "`every:"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "error", "`timezone:"),
        ("0 0 30 2 *", "error", "day"),
        ("0 0 */40 2 MON#5", "error", "no date"),
        ("", "error", "5 fields"),
        ("*/90 * * * *", "warning", "every: 90m"),
        ("0 */36 * * *", "warning", "every: 36h"),
    ],
)
def test_what_cannot_mean_what_it_says_is_told_why(cron, severity, words):
    (fault,) = read(cron).faults
    assert fault.severity == severity and words in str(fault)
