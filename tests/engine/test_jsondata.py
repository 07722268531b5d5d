from dataclasses import dataclass
from datetime import date

import pytest

from stepwell.engine.jsondata import as_text, normalise, parse


def nested(depth):
    return "[" * depth + "]" * depth


def test_json_from_outside_keeps_its_digits_and_may_have_a_byte_order_mark():
    assert parse(b'\xef\xbb\xbf{"id": 123456789012345678901234567890}') == {"id": 123456789012345678901234567890}


@pytest.mark.parametrize("text", ["NaN", "1e999", '"\\ud800"', '"\ud800"', b'"\xff"', "", "{a: 1}"])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        parse(text)


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nesting_stops_at_the_limit(depth):
    assert as_text(parse(nested(100))) == nested(100)
    with pytest.raises(ValueError, match="limit of 100 levels"):
        parse(nested(depth))


def test_python_objects_become_plain_json():
    @dataclass
    class Row:
        day: date
        pair: tuple

    assert normalise({1: Row(date(2027, 1, 2), (1, 2))})[0] == {"1": {"day": "2027-01-02", "pair": [1, 2]}}


@pytest.mark.parametrize(
    ("thing", "cause"),
    [([float("nan")], "NaN"), (object(), "unknown type"), (b"\xff", "utf-8"), ([parse(nested(100))], "100 levels")],
)
def test_an_object_that_json_cannot_hold_is_refused_with_its_cause(thing, cause):
    with pytest.raises(ValueError, match=cause):
        normalise(thing)
