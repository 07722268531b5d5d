import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.errors import StepError
from stepwell.features.activepieces.actions import javascript
from stepwell.features.activepieces.actions.expressions import Resolver, evaluate_branches, holds
from stepwell.features.activepieces.actions.javascript import evaluate
from stepwell.features.activepieces.format.tokens import free_variables, names_in
from support.shared import shared_cases

QUICK = settings(derandomize=True, max_examples=150, deadline=None)
KEYS = st.sampled_from(["a", "b", "0", "1", "length"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text("aé", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@pytest.mark.parametrize("case", shared_cases("cases/activepieces.jsonl"))
def test_conditions_and_expressions_mean_what_they_mean_upstream(case):
    if case["kind"] == "expression":
        secrets = {
            (kind, name): value for kind in ("connections", "variables") for name, value in case.get(kind, {}).items()
        }
        assert json.dumps(Resolver(case["state"], secrets).resolve(case["input"])) == json.dumps(case["expect"])
    elif case["expect"] == "error":
        with pytest.raises(StepError):
            holds(case["condition"])
    else:
        assert holds(case["condition"]) is case["expect"]


@QUICK
@given(VALUES, st.lists(KEYS, max_size=3))
def test_a_path_gives_in_python_what_it_gives_in_javascript(value, keys):
    path, resolver = "s.output" + "".join(f"['{key}']" for key in keys), Resolver({"s": {"output": value}}, {})
    assert resolver.resolve("{{" + path + "}}") == resolver.resolve("{{(" + path + ")}}")


@QUICK
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_print_as_in_javascript(number):
    assert javascript.text_of(number) == javascript.evaluate("String(n)", {"n": number})


@QUICK
@given(st.text(" 01.ex-+_b", max_size=5))
def test_text_converts_to_a_number_as_in_javascript(text):
    assert javascript.as_json(javascript.number_of(text)) == javascript.evaluate("Number(t)", {"t": text})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("(() => { while (true) ; })()", "longer than the limit"),
        ("/(a+)+b/.test('a'.repeat(60))", "longer than the limit"),
        ("Array.from({length: 99}, () => new Uint8Array(2e7))", "more than the limit"),
    ],
)
def test_an_expression_past_a_limit_fails_its_step_and_is_not_taken_for_missing(monkeypatch, source, cause):
    monkeypatch.setattr(javascript, "SECONDS", 0.1 if "longer" in cause else 30)
    with pytest.raises(StepError, match=cause):
        Resolver({}, {}).resolve("{{ " + source + " }}")


def test_an_expression_has_no_io_and_leaves_nothing_behind():
    resolver = Resolver({"s": {"output": [2, 1]}}, {})
    assert resolver.resolve("{{ [typeof fetch, typeof require, typeof std, typeof os] }}") == ["undefined"] * 4
    assert resolver.resolve(["{{ s.output.sort() }}", "{{ (s.output) }}"]) == [[1, 2], [2, 1]]


def test_steps_named_inside_a_template_literal_or_beside_a_pattern_are_seen():
    resolver = Resolver({"s": {"output": "it's"}, "t": {"output": 2}}, {})
    assert resolver.resolve("{{ `a ${s.output} ${ `${t.output}` }` }}") == "a it's 2"
    assert resolver.resolve("{{ s.output.replace(/'/g, '') + t.output }}") == "its2"


def test_a_branch_is_an_or_of_ands_and_two_fallbacks_cancel_out():
    yes, no = ({"operator": "EXISTS", "firstValue": value} for value in (1, ""))
    branches = [{"branchType": "CONDITION", "conditions": groups} for groups in ([], [[]], [[yes, no]], [[no], [yes]])]
    fallback = {"branchType": "FALLBACK"}
    assert evaluate_branches([*branches, fallback]) == [False, True, False, True, False]
    assert evaluate_branches([branches[0], fallback]) == [False, True]
    assert evaluate_branches([fallback, fallback]) == [False, False]


FORMS = [
    "X /* it's */ + X",
    "X // it's\n + X",
    "2 > /'/.test(X) ? X : X",
    "typeof /'/ + X",
    "X / 2 / X",
    "[{b: 1}].map(({b: c}) => X + c)",
    "[1].map((a, i, all, d = 1 + X) => d)",
    "[1].map(b => X)[0] + X",
    "(() => { const f = b => X; return X })()",
    "false ? b => X : X",
    "[1].map(b => b ? X : b) + X",
    "({b: X})?.b ?? X",
    "`${X}'${X}`",
]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b"]),
    lambda inner: st.builds(
        lambda form, one, other: form.replace("X", f"({one})", 1).replace("X", f"({other})"),
        st.sampled_from(FORMS),
        inner,
        inner,
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(EXPRESSIONS)
def test_an_expression_is_given_every_step_that_it_reads(source):
    steps = {"a": 2, "b": 5}
    named = {one.name: steps[one.name] for one in free_variables(source) if one.name in steps}
    assert evaluate(source, named) == evaluate(source, steps)


@pytest.mark.parametrize("form", FORMS)
def test_a_step_is_seen_after_a_comment_a_pattern_or_a_parameter_of_its_name(form):
    before, _, after = form.rpartition("X")
    assert "b" in names_in("{{ " + before.replace("X", "1") + "b" + after + " }}")
