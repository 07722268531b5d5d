from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.triggers import ScheduleTrigger


def schedule(cron, timezone="America/New_York"):
    return ScheduleTrigger(type="schedule", cron=cron, timezone=timezone)


def firings(cron, after, count):
    slots = schedule(cron).slots_after(datetime.fromisoformat(after).timestamp())
    return [
        f"{datetime.fromtimestamp(slot, ZoneInfo('America/New_York')):%m-%d %H:%M %Z}" for slot in islice(slots, count)
    ]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 1 * * *", "2027-11-06T12:00Z", ["11-07 01:30 EDT", "11-08 01:30 EST"]),
        ("30 1 * * *", "2027-11-07T06:10Z", ["11-08 01:30 EST"]),
        ("30 2 * * *", "2027-03-13T12:00Z", ["03-14 03:00 EDT", "03-15 02:30 EDT"]),
        ("15,45 2 * * *", "2027-03-13T12:00Z", ["03-14 03:00 EDT", "03-15 02:15 EDT"]),
        ("30 * * * *", "2027-11-07T05:00Z", ["11-07 01:30 EDT", "11-07 01:30 EST", "11-07 02:30 EST"]),
    ],
)
def test_a_daily_time_fires_once_on_both_clock_change_days_and_an_hourly_one_every_hour(cron, after, expected):
    assert firings(cron, after, len(expected)) == expected


def test_a_day_of_month_with_a_weekday_means_either():
    assert [day[:5] for day in firings("0 9 1 * MON", "2027-03-20T00:00Z", 4)] == ["03-22", "03-29", "04-01", "04-05"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(["30 1 * * *", "30 2 * * *", "0,30 0-3 * * *", "*/20 * * * *", "0 0 * * *", "0 9 1 * MON"]),
    st.sampled_from(["America/New_York", "Europe/Madrid", "Australia/Lord_Howe", "America/Santiago"]),
    st.sampled_from(["2027-03-13", "2027-03-27", "2027-04-02", "2027-09-04", "2027-10-02", "2027-10-30", "2027-11-06"]),
    st.integers(0, 3 * 86_400),
)
def test_the_slots_are_the_same_from_wherever_they_are_counted(cron, zone, day, later):
    spec, start = schedule(cron, zone), datetime.fromisoformat(f"{day}T00:00Z").timestamp()
    first = next(spec.slots_after(start))
    now = first + later
    passed = list(takewhile(lambda slot: slot <= now, spec.slots_after(start)))
    assert spec.latest_slot(first, now) == passed[-1]
    assert next(spec.slots_after(now)) == next(islice(spec.slots_after(start), len(passed), None))
