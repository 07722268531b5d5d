import pytest

from stepwell.engine.definition import PipelineDefinition, PipelineInput
from stepwell.engine.errors import Refused
from stepwell.engine.inputs import KnownRepo, check_input, from_typed_text


def check(given, *inputs, find_repo=None):
    definition = PipelineDefinition.model_validate({"id": "p", "steps": [{"id": "a"}], "inputs": list(inputs)})
    return check_input(definition, given, find_repo)


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        *(("boolean", word, False) for word in (False, "false", "False", " NO ", "off", "0", 0)),
        *(("boolean", word, True) for word in (True, "TRUE", "yes", "on", 1)),
        ("number", " 12 ", 12),
        ("number", "-0.5", -0.5),
        ("number", "1e3", 1000.0),
        ("number", 2.0, 2.0),
        ("number", "9007199254740993123", 9007199254740993123),
        ("text", 9007199254740993123, "9007199254740993123"),
        ("text", " 007 ", " 007 "),
        ("text", "", ""),
        ("multiline", "a\r\nb", "a\r\nb"),
        ("json", '{"a": 1}', '{"a": 1}'),
        ("json", None, None),
    ],
)
def test_a_value_becomes_its_declared_type(kind, given, expected):
    value = check({"x": given}, {"key": "x", "type": kind})["x"]
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        *(("number", text) for text in ("1,200", "1_000", "nan", "1e999", "12px", True, [1])),
        *(("boolean", text) for text in ("maybe", 2, [])),
        ("text", {"a": 1}),
    ],
)
def test_a_value_that_does_not_spell_its_type_is_refused(kind, given):
    with pytest.raises(Refused, match="The input 'x' must be"):
        check({"x": given}, {"key": "x", "type": kind})


def test_a_select_gives_the_option_as_it_is_declared():
    declared = {"key": "x", "type": "select", "options": ["Prod", 2, "ab", "AB"]}
    assert [check({"x": given}, declared)["x"] for given in (" prod", "2", "AB")] == ["Prod", 2, "AB"]
    for given in ("Ab", "pro"):
        with pytest.raises(Refused, match="one of Prod, 2, ab, AB"):
            check({"x": given}, declared)


def test_defaults_fill_what_is_absent_or_left_blank_and_other_keys_pass():
    inputs = [
        {"key": "a", "type": "boolean", "default": "false"},
        {"key": "b", "type": "number", "default": 0, "required": True},
        {"key": "c", "type": "number"},
    ]
    assert check({"b": "", "c": None, "other": "1"}, *inputs) == {"a": False, "b": 0, "other": "1"}


def test_every_problem_is_listed():
    inputs = [{"key": "folder", "required": True}, {"key": "name", "required": True}, {"key": "n", "type": "number"}]
    with pytest.raises(Refused) as refusal:
        check({"Folder": "/srv", "name": " ", "n": "ten"}, *inputs)
    assert str(refusal.value).splitlines() == [
        "The input 'folder' is required. Is 'Folder' a misspelling of it?",
        "The input 'name' is required, and it is empty.",
        "The input 'n' must be a number such as 1200 or 0.5, not 'ten'.",
    ]


def test_typed_text_is_parsed_only_for_a_json_input():
    declared = PipelineInput(key="x", type="json")
    assert from_typed_text(declared, "[1]") == [1]
    assert from_typed_text(None, "[1]") == from_typed_text(PipelineInput(key="x"), "[1]") == "[1]"
    with pytest.raises(Refused, match="'x' must be JSON"):
        from_typed_text(declared, "main")


def test_a_repo_stands_for_its_keys_whether_or_not_it_is_registered():
    declared, named = {"key": "repo_full_name", "type": "repo"}, {"repo_owner": "acme", "repo_name": "site"}
    registered = {"web": KnownRepo("web", "acme/site", "/srv/site")}.get
    expected = {"repo_id": "web", "repo_local_path": "/srv/site", "repo_full_name": "acme/site", **named}
    assert check({"repo_full_name": " web "}, declared, find_repo=registered) == expected
    expected = {"repo_id": "acme/site", "repo_full_name": "acme/site", **named}
    assert check({"repo_full_name": "acme/site"}, declared, find_repo=registered) == expected
    assert check({}, declared) == {}
    assert check({"repo_full_name": "a/b", "repo_name": "mine"}, declared, {"key": "repo_name"})["repo_name"] == "mine"
