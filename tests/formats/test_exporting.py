import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.app import load_registry
from stepwell.control.pipelines.history import unified_diff
from stepwell.control.sources import Upload, prepare
from stepwell.engine.definition import PipelineDefinition
from stepwell.engine.errors import Refused
from stepwell.formats.documents import load_document
from stepwell.formats.format import Format, ReadPipeline
from stepwell.formats.registry import export_pipeline, read_pipeline
from stepwell.formats.yaml_text import write_yaml

TRICKY = ["no", "true", "~", "", "1e3", "0o7", "010", "<<", "{{ a }}", "a: b", " a\n", "a\r\nb", "a\u2028b", "a\n\n"]
BRACKETS = b"[" * 2000 + b"]" * 2000
TEXT = st.sampled_from(TRICKY) | st.text(max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
DATA = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(DATA)
def test_written_yaml_reads_back_as_the_same_data(data):
    wrapped = {"value": data}
    assert json.dumps(load_document(write_yaml(wrapped)).data) == json.dumps(wrapped)


@pytest.fixture
def registry():
    """With a format whose files are nested deeper than a native one may be."""

    def read(text, registry):
        step = {"id": "a", "bodyKey": "pipeline.bashScript", "with": {"script": f"echo {text.count('[')}\necho done\n"}}
        return ReadPipeline(PipelineDefinition(id="deep", steps=[step]), [], secrets=["crm"], agents=["lead"])

    format = Format("square-brackets", lambda text: text.startswith("[["), read, lambda _, source: source or b"[[]]")
    registry = load_registry(())
    registry.add_format(format)
    return registry


def test_another_format_is_recognised_at_any_depth_and_exports_as_clean_yaml(registry):
    read = read_pipeline(BRACKETS, registry)
    assert (read.format, read.id) == ("square-brackets", "deep")
    assert export_pipeline(registry.formats, read.definition, BRACKETS, read.format, "SquareBrackets") == BRACKETS
    assert export_pipeline(registry.formats, read.definition, b"id: deep", "native", "square-brackets") == b"[[]]"
    native = export_pipeline(registry.formats, read.definition, BRACKETS, read.format, "native")
    assert b"script: |\n        echo 2000\n" in native
    assert read_pipeline(native, registry).definition == read.definition
    with pytest.raises(Refused, match="square-brackets"):
        export_pipeline(registry.formats, read.definition, BRACKETS, read.format, "toml")


def test_a_formats_own_secrets_are_locked_with_the_version_under_the_id_that_it_is_saved_as(registry):
    locked = prepare(registry, Upload(BRACKETS), "renamed").locked
    assert (locked.secrets, locked.definition["id"]) == (["crm"], "renamed")


def test_a_change_to_a_very_long_text_is_one_hunk():
    old = ["same"] * 100_000
    changes = list(unified_diff(old, [*old[:500], "new", *old[500:]], "a", "b"))
    assert changes == ["--- a", "+++ b", "@@ -500,0 +501,1 @@", "+new"]
