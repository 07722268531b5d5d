import pytest

from stepwell.engine.event_types import matches


@pytest.mark.parametrize(
    ("wanted", "found", "holds"),
    [
        (1, 1.0, True),
        (1, True, False),
        ({"draft": False}, {"draft": 0}, False),
        ({"draft": False}, {"draft": False}, True),
        ([[True]], [1], False),
        ([[True]], [True], True),
    ],
)
def test_true_is_not_one_at_any_depth(wanted, found, holds):
    assert matches({"a.b": wanted}, {"a": {"b": found}}) is holds


def test_only_null_matches_what_is_absent():
    assert [matches({"a.b": wanted}, {"a": 1}) for wanted in (None, False, "")] == [True, False, False]
