import json
from types import SimpleNamespace

import pytest

from stepwell.bodies import condition as module
from stepwell.engine.bodies import for_settings
from stepwell.engine.errors import StepError
from stepwell.engine.templates.renderer import TemplateRenderer
from stepwell.formats.registry import Registry, read_pipeline
from support.context import DirectContext

REGISTRY = Registry(module)
BODY = REGISTRY["pipeline.condition"]


def route(settings, run_dir=None, **state):
    declared = {name: state.get(name) for name in for_settings(BODY.reads, settings)}
    ctx = SimpleNamespace(run_dir=run_dir, read=declared.__getitem__, render=TemplateRenderer(state).render)
    ctx.service = run_dir and DirectContext(run_dir).service
    result = BODY.function(ctx, **BODY.arguments(settings))
    assert result.output == result.route
    assert result.route in for_settings(BODY.routes, settings)
    return result.route


def compare(left, op, right=None):
    return {"type": "comparison", "left": left, "op": op, "right": right}


def exists(**node):
    return {"predicate": {"type": "fileExists", **node}}


def test_if_routes_true_or_false():
    assert (route({"if": True}), route({"if": False})) == ("true", "false")


@pytest.mark.parametrize("value", ["false", "true", 0, 1, None, []])
def test_if_takes_nothing_but_a_boolean(value):
    with pytest.raises(StepError, match="must be true or false"):
        route({"if": value})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" APPROVED\n", "Approved"),
        ("not approved", "other"),
        ({"decision": "approved", "reason": "404"}, "Approved"),
        ("404", "404"),
        (404, "404"),
        (True, "true"),
        (1, "other"),
        (None, "other"),
        ("STRASSE", "straße"),
        ("CAFE\u0301", "café"),
    ],
)
def test_switch_takes_the_equal_case_or_the_default(value, expected):
    assert route({"switch": value, "cases": ["Approved", 404, True, "straße", "café"], "default": "other"}) == expected


def test_switch_with_no_match_and_no_default_fails():
    with pytest.raises(StepError, match=r"the text 'c', which is none of its cases \(a or b\)"):
        route({"switch": "c", "cases": ["a", "b"]})


@pytest.mark.parametrize(
    ("predicate", "expected"),
    [
        (compare("title", "equals", "Fix it"), True),
        (compare("title", "equals", "fix it"), False),
        (compare("title", "notEquals", "{{ title }}"), True),
        (compare("{{ title }}!", "contains", "it!"), True),
        (compare("pr.draft", "equals", "false"), True),
        (compare("pr.draft", "exists"), True),
        (compare("empty", "exists"), False),
        (compare("absent", "notExists"), True),
        (compare("id", "gt", 9007199254740992), True),
        (compare("id", "lt", "1e20"), True),
        (compare("title", "gt", 0), False),
        (compare("title", "lt", 0), False),
        ({"type": "and", "of": [compare("id", "exists"), compare("empty", "exists")]}, False),
        ({"type": "or", "of": [compare("empty", "exists"), {"type": "not", "of": compare("x", "exists")}]}, True),
    ],
)
def test_a_predicate_routes_true_or_false(predicate, expected):
    state = {"title": "Fix it", "pr": {"draft": False}, "empty": "", "id": "9007199254740993"}
    assert route({"predicate": predicate}, **state) == json.dumps(expected)


def test_file_exists_looks_under_the_runs_directory_or_its_base(tmp_path):
    (tmp_path / "repo/crates/a").mkdir(parents=True)
    (tmp_path / "repo/crates/a/Cargo.toml").touch()
    assert route(exists(paths=["x", "repo/crates"]), tmp_path) == "true"
    assert route(exists(path="Cargo.toml"), tmp_path) == "false"
    assert route(exists(path="Cargo.toml", negate=True), tmp_path) == "true"
    assert route(exists(path="Cargo.toml", recursive=True), tmp_path) == "true"
    assert route(exists(path="crates/{{ c }}", baseKey="at"), tmp_path, at=str(tmp_path / "repo"), c="a") == "true"


def test_file_exists_fails_where_it_cannot_know(tmp_path, monkeypatch):
    with pytest.raises(StepError, match="not a directory"):
        route(exists(path="x", baseKey="absent"), tmp_path)
    with pytest.raises(StepError, match="leaves its directory"):
        route(exists(path="{{ name }}"), tmp_path, name="../x")
    monkeypatch.setattr(module, "SEARCH_ENTRIES", 1)
    for name in "ab":
        (tmp_path / name).touch()
    with pytest.raises(StepError, match="gave up"):
        route(exists(path="x", recursive=True), tmp_path)


def test_it_is_pure_unless_it_looks_at_files():
    assert for_settings(BODY.pure, {"predicate": compare("a", "exists")})
    assert not for_settings(BODY.pure, {"predicate": {"type": "not", "of": exists(path="x")["predicate"]}})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "exactly one"),
        ({"if": True, "switch": 1}, "exactly one"),
        ({"if": "attempt > 1"}, "must give true or false"),
        ({"if": "{{ attempt > 1 }}\n"}, ">-"),
        ({"if": "{{ attempt >"}, "does not parse"),
        ({"if": True, "default": "x"}, "goes with `switch`"),
        ({"switch": 1}, "needs `cases`"),
        ({"switch": 1, "cases": ["a", " A"]}, "equals an earlier one"),
        ({"predicate": {"type": "xor"}}, "cannot be the text 'xor'"),
        ({"predicate": {"type": "not", "of": compare("a", "equal")}}, "Did you mean 'equals'?"),
        ({"predicate": {"type": "comparison", "left": "a", "op": "gt"}}, "no `right`"),
        ({"predicate": compare("{{ nope }}", "equals", "{{ literal")}, "uses 'nope'"),
        (exists(), "names no file"),
        (exists(path="/etc/hosts"), "leaves its directory"),
    ],
)
def test_validation_finds_settings_that_could_never_route(settings, words):
    pipeline = {"id": "p", "steps": [{"id": "a", "bodyKey": BODY.key, "with": settings}]}
    (fault,) = read_pipeline(json.dumps(pipeline).encode(), REGISTRY).faults
    assert words in str(fault)
