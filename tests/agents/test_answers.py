import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.activities.agents.answers import Miss, read_answer
from stepwell.activities.agents.slack import escaped

TEXT = st.lists(st.sampled_from(["```", "```json", "\n", "\r\n", "~~~", '"', "{", "}", "é", " ", "a"])).map("".join)
WRAPPERS = ["%s", "```json\n%s\n```", "```%s```", "Sure:\r\n```JSON\r\n%s\r\n```\r\nDone.", "````\n%s\n````"]
LABELS = {"enum": ["bug", "question"]}


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(TEXT, TEXT, max_size=3), st.sampled_from(WRAPPERS), st.sampled_from([None, 2]))
def test_json_is_read_bare_or_fenced_with_its_inner_fences_intact(value, wrapper, indent):
    assert read_answer(wrapper % json.dumps(value, indent=indent, ensure_ascii=False), {"type": "object"}) == value


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [("bug\n", LABELS, "bug"), ('"bug"', LABELS, "bug"), ("42", {"type": "string"}, "42"), ("false", {}, False)],
)
def test_a_string_may_come_without_its_quotes(text, schema, value):
    assert read_answer(text, schema) == value


@pytest.mark.parametrize(
    ("text", "schema"),
    [(" \n", None), ("not a bug", LABELS), ("```\ntrue\n```\nor\n```\nfalse\n```", {"type": "boolean"})],
)
def test_an_empty_wrong_or_ambiguous_answer_is_a_miss(text, schema):
    with pytest.raises(Miss):
        read_answer(text, schema)


def test_a_long_text_for_slack_is_visibly_cut_between_escapes():
    assert escaped("a<b&c", 8) == "a&lt;b… [cut: the whole has 5 characters]"
