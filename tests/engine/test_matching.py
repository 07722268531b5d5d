import random
from fnmatch import fnmatchcase

import pytest

from stepwell.engine.jsondata import encode
from stepwell.engine.matching import as_authored, found_in, match_faults, matches, shape_of, wanted_in
from stepwell.engine.templates.renderer import TemplateRenderer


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


@pytest.mark.parametrize(
    ("wanted", "fitting", "others"),
    [
        ("a*", ["a*"], ["ab"]),
        ({"not": "a"}, ["b", None, 1], ["a"]),
        ({"not": None}, ["", 0], [None]),
        ({"not": ["a", {"like": "b*"}]}, ["c"], ["a", "bc"]),
        ({"like": "refs/*/v*"}, ["refs/tags/v1", "refs/a/b\n/v"], ["Refs/tags/v1", "refs/v", None]),
        ({"like": "*"}, ["", "x"], [1, None, ["x"]]),
        ({"like": "ab*ba"}, ["abba"], ["aba"]),
        ({"like": ["a[*]?", "C:\\*"]}, ["a*?", "C:\\x"], ["ab?", "a*b"]),
        ({"like": "v*", "not": {"like": "*-rc*"}}, ["v1"], ["v1-rc2", "1"]),
        ({"is": {"not": 1}}, [{"not": 1}], [2]),
        ({"is": [1, 2]}, [[1, 2]], [1]),
        ({"not": 1, "other": 2}, [{"not": 1, "other": 2}], [3]),
        ({}, [{}], [1]),
    ],
)
def test_operators(wanted, fitting, others):
    assert [found for found in fitting + others if matches({"a": wanted}, {"a": found})] == fitting


def test_a_pattern_fits_what_fnmatch_says_and_the_index_finds_all_that_fits():
    draw = random.Random(19)
    for _ in range(3000):
        pattern, text = ("".join(draw.choices(letters, k=draw.randrange(6))) for letters in ("ab*", "ab"))
        match, payload = {"t": {"like": pattern}, "n": 1, "x": {"not": 1}}, {"t": text, "n": 1.0}
        assert matches(match, payload) is fnmatchcase(text, pattern)
        if matches(match, payload):
            assert encode(wanted_in(shape_of(match), match)) == encode(found_in(shape_of(match), payload))


@pytest.mark.parametrize(
    ("written", "data", "fitting", "others"),
    [
        ({"like": "{{ x }}/*"}, "a*", ["a*/b"], ["ab/c"]),
        ({"like": "{{ x }}"}, "*", ["*"], ["a"]),
        ({"like": "{{ x }}"}, ["*", "b"], ["*", "b"], ["a"]),
        ({"like": "{{ x }}"}, {"parts": ["", ""]}, [], ["a"]),
        ({"like": ["[{{ x }}]", "{{ 2 * 3 }}*"]}, "*", ["[*]", "6a"], ["*", "[a]"]),
        ({"not": {"like": "{% if x %}a*{% endif %}"}}, True, ["b"], ["ab"]),
        ("{{ x }}", {"not": "a"}, [{"not": "a"}], ["b"]),
        ("{{ x }}", ["a", {"like": "*"}], ["a", {"like": "*"}], ["b"]),
        (["{{ x }}"], {"not": "a"}, [{"not": "a"}], ["b"]),
        ({"not": "{{ x }}"}, {"like": "*"}, ["a"], [{"like": "*"}]),
        ({"not": "{{ x }}"}, ["a", "b"], ["c"], ["a", "b"]),
    ],
)
def test_data_is_never_an_operator_or_a_wildcard(written, data, fitting, others):
    renderer = TemplateRenderer({"x": data})
    match = as_authored({"a": written}, renderer.render({"a": written}), renderer.render_in_pieces)
    assert [found for found in fitting + others if matches(match, {"a": found})] == fitting


def test_a_whole_match_that_is_data_has_no_operators():
    assert not matches(as_authored("{{ x }}", {"a": {"not": 1}}, str.split), {"a": 2})


@pytest.mark.parametrize(
    ("wanted", "severities"),
    [
        ({"not": {"like": 7}}, ["error"]),
        ({"like": {"parts": ["a"]}}, ["error"]),
        ({"like": "{{ x }}"}, ["warning"]),
        (["v*"], ["warning"]),
        ([{"is": "v*"}, {"like": "v*"}, "{{ 2 * 3 }}"], []),
    ],
)
def test_faults(wanted, severities):
    assert [fault.severity for fault in match_faults({"a": wanted})] == severities


@pytest.mark.parametrize(
    ("wanted", "severities"),
    [
        ({"not": {"lik": "dev-*"}}, ["error"]),
        ({"nott": "dev"}, ["warning"]),
        ({"Like": "v*"}, ["warning"]),
        ({"like": "v*", "and": 1}, ["warning"]),
        ({"name": "x"}, []),
        ({"not": {"is": {"name": "x"}}}, []),
    ],
)
def test_a_misspelt_operator_is_told(wanted, severities):
    assert [fault.severity for fault in match_faults({"ref": wanted})] == severities
