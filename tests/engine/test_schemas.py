import re
from types import SimpleNamespace

import pytest

from stepwell.engine.errors import StepError
from stepwell.engine.invocation import check_schema
from stepwell.engine.jsondata import as_text
from stepwell.engine.patterns import search
from stepwell.features.agents.answers import read_answer

SLOW, TEXT = "^(a|a)+$", "a" * 60 + "!"
KEYS = {"patternProperties": {SLOW: {}}}
OLD = "https://json-schema.org/draft/2019-09/schema"


@pytest.mark.parametrize(
    ("schema", "data"),
    [
        ({"pattern": SLOW}, TEXT),
        ({"items": {"$schema": OLD, "pattern": SLOW}}, [TEXT]),
        (KEYS, {TEXT: 1}),
        ({"additionalProperties": False, **KEYS}, {TEXT: 1}),
        ({"unevaluatedProperties": False, **KEYS}, {TEXT: 1}),
        ({"$schema": OLD, "unevaluatedProperties": False, **KEYS}, {TEXT: 1}),
    ],
)
def test_a_pattern_that_would_never_end_fails_for_good(schema, data, monkeypatch):
    monkeypatch.setattr("stepwell.engine.patterns.TEMPLATE_SECONDS", 0.02)
    step = SimpleNamespace(output_schema=schema)
    for check in (lambda: check_schema(step, data), lambda: read_answer(as_text(data), schema)):
        with pytest.raises(StepError, match="of processor time") as error:
            check()
        assert not error.value.retry


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "pattern",
    [
        "^/a/{id}$",
        "^a{e}$",
        "a{e<=1}",
        "^[[:alpha:]]$",
        "[]{]",
        r"[\[a]{2}",
        "^a{,2}$",
        "a{}",
        r"\N{DIGIT ONE}",
        "(?i)A",
    ],
)
def test_a_pattern_means_what_it_does_in_python(pattern):
    for text in ("/a/{id}", "a{e}", "a", "aa", "b", "a]", "{", "[a", "a{}", "1", ""):
        assert search(pattern, text) == bool(re.search(pattern, text)), text


def test_a_pattern_that_would_fill_the_memory_is_refused():
    assert search("^a{0,100000000}$", "aa")
    with pytest.raises(StepError, match="limit of 100,000 parts"):
        search("(a{500}){500}", "a")
