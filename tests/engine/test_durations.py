import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.durations import format_duration, parse_duration, parse_rate


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("30s", 30), ("10m", 600), ("24h", 86400), ("7d", 604800), (" 1.5 H ", 5400)],
)
def test_a_duration_is_a_number_and_a_unit(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("30", "a unit"),
        ("", "a unit"),
        ("-1s", "a unit"),
        ("1m30m", "a unit"),
        ("1h30", "a unit"),
        ("1 month", "a unit"),
        ("1M", "months"),
        ("9999d", "3650d"),
    ],
)
def test_any_other_duration_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_duration(text)


@pytest.mark.parametrize("text", ["1h30m", "1h 30m", "1H30M", "90 min", "1 hour 30 minutes", "1.5\xa0hrs", "1h29m60s"])
def test_a_duration_may_have_several_parts_and_units_in_words(text):
    assert parse_duration(text) == 5400


@settings(derandomize=True, max_examples=100)
@given(st.integers(1, 10**10))
def test_a_formatted_duration_reads_back(milliseconds):
    assert round(parse_duration(format_duration(milliseconds / 1000)) * 1000) == milliseconds


def test_a_rate_is_the_time_between_starts():
    assert (parse_rate("60/1m"), parse_rate("4 / 1s")) == (1, 0.25)


@pytest.mark.parametrize("text", ["60", "0/1m", "60/m", "60/0s"])
def test_a_rate_that_paces_nothing_is_refused(text):
    with pytest.raises(ValueError, match="write a"):
        parse_rate(text)


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*"019./ -e_,smhdM\n\xa0٣\u017f", "ms"]), max_size=6).map("".join))
def test_any_text_gives_a_time_within_the_limit_or_is_refused_by_name(text):
    for parse in (parse_duration, parse_rate):
        try:
            assert 0 <= parse(text) <= 3650 * 86400
        except ValueError as error:
            assert str(error).startswith("'")
