import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.features.agents.answers import BadAnswer, read_answer
from stepwell.features.spaces.slack import escaped

TEXT = st.lists(st.sampled_from(["```", "```json", "\n", "\r\n", "~~~", '"', "{", "}", "é", " ", "a"])).map("".join)
WRAPPERS = ["%s", "```json\n%s\n```", "```%s```", "Sure:\r\n```JSON\r\n%s\r\n```\r\nDone.", "````\n%s\n````"]
WRAPPERS += ["Here it is: %s", "I read [1] and {this}.\n\n%s\n\nAnything else?", 'On a 5" disk, "it is `%s`.']
LABELS = {"enum": ["bug", "question"]}
VERDICT = {"type": "object", "required": ["verdict"], "properties": {"verdict": {"enum": ["approve", "reject"]}}}
YES, NO = '{"verdict": "approve"}', '{"verdict": "reject"}'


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
    with pytest.raises(BadAnswer):
        read_answer(text, schema)


@pytest.mark.parametrize(
    ("text", "schema", "value"),
    [
        (f"The verdict is {NO}, as the tests fail.", VERDICT, {"verdict": "reject"}),
        ('```\n{"a": 1, "b": 2}\n```\nSo: {"b":2,"a":1}', {"type": "object"}, {"a": 1, "b": 2}),
        (f"Files read: 3\nSee [1].\n{NO}", VERDICT, {"verdict": "reject"}),
        (f"From rows[0], these:\n[{YES}, {NO}]", {"type": "array"}, [{"verdict": "approve"}, {"verdict": "reject"}]),
        ("Nothing was found: []", {"type": "array"}, []),
        ("I read 3 files, and the count is:\r\n42", {"type": "integer"}, 42),
        ("My answer: **false**.", {"type": "boolean"}, False),
        ('This is no question. Answer: "bug"', LABELS, "bug"),
        ("It crashes.\nbug", LABELS, "bug"),
        ('In short:\n"see [1] or {}"', {"type": "string"}, "see [1] or {}"),
        ('```json\n"see [1]"\n```\nDone.', {"type": "string"}, "see [1]"),
    ],
)
def test_one_value_among_sentences_is_that_value(text, schema, value):
    assert read_answer(text, schema) == value


@pytest.mark.parametrize(
    "text", ["It gave: null", 'It failed with: "timeout"', 'He said\n"no"\nand left.', f"Send {YES} or {NO}."]
)
def test_free_text_is_not_cut_down_to_what_it_quotes(text):
    assert read_answer(text, {"type": ["string", "null"]}) == text


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        (f"```json\n{YES}\n```\nOn reflection, my final answer is:\n{NO}", VERDICT),
        (f"{YES}\n```json\n{NO}\n```", VERDICT),
        (f"First {YES} and then {NO}, I think", VERDICT),
        (f"```\n{YES}\n```\n" * 30 + f"```\n{NO}\n```", VERDICT),
        (f'```\n{YES}\n```\nFinal: {{"verdict": "REJECT"}}', VERDICT),
        (f"```\n{YES}\n```\nFinal: [{NO}]", VERDICT),
        (f"```\n{YES}\n```\nFinal: {{'verdict': 'reject'}}", VERDICT),
        (f'```\n{YES}\n```\nFinal: {{"verdict": "rej', VERDICT),
        (f'{{"mine": reject, "theirs": {YES}}}', VERDICT),
        (f"```\n{YES}\n```\nFinal: null", {"type": ["object", "null"]}),
        ("```\ntrue\n```\nNo wait, it is False after all.", {"type": "boolean"}),
        ('```\n"bug"\n```\nOr rather a question.', LABELS),
        ("```\n[1]\n```\nBut [1, 2] is right.", {"type": "array"}),
        ("```\n1\n```\nI mean 2.", {"type": "integer"}),
        ('```\n"draft"\n```\nFinal: "better"', {"type": "string"}),
    ],
)
def test_a_draft_never_wins_over_a_differing_value(text, schema):
    with pytest.raises(BadAnswer):
        read_answer(text, schema)


@pytest.mark.parametrize(
    ("text", "schema"),
    [
        ("I gave up after 3 tries.", {"type": "integer"}),
        ("That is not true.", {"type": "boolean"}),
        ("- [ ] find the rows", {"type": "array"}),
        ("It returns {} here, so I cannot tell.", {"type": "object"}),
    ],
)
def test_a_value_that_a_sentence_only_mentions_is_no_answer(text, schema):
    with pytest.raises(BadAnswer):
        read_answer(text, schema)


@pytest.mark.parametrize(
    "piece", ["[", "{", '{"a":', '["', '"\\', "`", "```\n", " ", "\n", "1", "[1] ", ": ", "{a", "*"]
)
def test_time_grows_no_faster_than_the_answer(piece):
    began = time.process_time()
    with pytest.raises(BadAnswer):
        read_answer(f"x {piece * 100_000} x", VERDICT)
    assert time.process_time() - began < 5


def test_a_long_text_for_slack_is_visibly_cut_between_escapes():
    assert escaped("a<b&c", 8) == "a&lt;b… [cut: the whole has 5 characters]"
