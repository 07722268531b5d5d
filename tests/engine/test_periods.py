import random
from datetime import date, timedelta
from itertools import takewhile

import pytest

from stepwell.engine.errors import Refused
from stepwell.engine.triggers import ScheduleTrigger


def slots_in(start, end, **settings):
    schedule = ScheduleTrigger(type="schedule", **settings)
    first, last = schedule.period(str(start), str(end))
    return list(takewhile(lambda slot: slot <= last, schedule.slots_after(first - 1)))


@pytest.mark.parametrize(
    ("day", "settings", "count"),
    [
        ("2026-03-29", {"cron": "0 * * * *", "timezone": "Europe/Madrid"}, 23),
        ("2026-10-25", {"cron": "0 * * * *", "timezone": "Europe/Madrid"}, 25),
        ("2026-03-29", {"cron": "30 2 * * *", "timezone": "Europe/Madrid"}, 1),
        ("2026-10-25", {"cron": "30 2 * * *", "timezone": "Europe/Madrid"}, 1),
        ("2026-03-08", {"cron": "@daily", "timezone": "America/Havana"}, 1),
        ("2026-10-25", {"every": "1h", "timezone": "Europe/Madrid"}, 25),
        ("2026-10-25", {"every": "6h"}, 4),
    ],
)
def test_a_day_has_its_slots_when_the_clocks_change(day, settings, count):
    assert len(slots_in(day, day, **settings)) == count


def test_days_one_by_one_have_the_slots_that_the_schedule_would_have_fired():
    draw = random.Random(19)
    changes = {
        "America/Havana": ["2026-03-08", "2026-11-01"],
        "America/Santiago": ["2026-04-05", "2026-09-06"],
        "Australia/Lord_Howe": ["2026-04-05", "2026-10-04"],
        "Europe/Madrid": ["2026-03-29", "2026-10-25"],
    }
    for _ in range(150):
        zone = draw.choice(list(changes))
        cron = f"{draw.choice(['0', '30', '*/20'])} {draw.choice(['0', '2', '23', '*', '0-3'])} * * *"
        days = [
            date.fromisoformat(change) + timedelta(n) for change in [draw.choice(changes[zone])] for n in (-1, 0, 1)
        ]
        whole = slots_in(days[0], days[-1], cron=cron, timezone=zone)
        assert [slot for day in days for slot in slots_in(day, day, cron=cron, timezone=zone)] == whole, (cron, days)


def test_a_time_is_in_the_schedules_zone_unless_it_has_one():
    tokyo = {"cron": "0 9 * * *", "timezone": "Asia/Tokyo"}
    assert slots_in("1970-01-02 09:00", "1970-01-02t00:00z", **tokyo) == [86_400]


@pytest.mark.parametrize("text", ["yesterday", "01/03/2026", "2026-02-30", "20260301", "0001-01-01", "9999-12-31", ""])
def test_what_is_no_day_is_refused(text):
    with pytest.raises(Refused, match="Write a day"):
        slots_in("2026-01-01", text, every="1d")
