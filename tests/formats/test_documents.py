import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.errors import InvalidPipeline, TooLarge
from stepwell.engine.limits import PIPELINE_BYTES
from stepwell.formats.documents import load_document

DATA = {"id": "café", "steps": [{"script": "a\nb\n"}, {"n": 1}]}
YAML = "id: café\nsteps:\n  - script: |\n      a\n      b\n  - n:\n      1\n"
JSON = '{"id": "café",\n"steps": [\n\t{"script": "a\\nb\\n"},\n\n\n\t{"n":\n1}]}\n'


def faults_of(source):
    with pytest.raises(InvalidPipeline) as refusal:
        load_document(source.encode() if isinstance(source, str) else source)
    return refusal.value.faults


@pytest.mark.parametrize("text", [YAML, JSON], ids=["yaml", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(text, encoding, newline):
    document = load_document(text.replace("\n", newline).encode(encoding))
    assert document.data == DATA
    places = [("id",), ("steps",), ("steps", 0), ("steps", 1, "n"), ("steps", 1, "absent", 3)]
    assert [document.line_of(place) for place in places] == [1, 2, 3, 6, 6]


def test_yaml_is_version_1_2_and_keys_keep_their_spelling():
    text = "on: [no, 1:30, 2027-01-02, 010, 0x1f, 1e3, ~, True, !!str 1, !!float 1, '1']\n404: a\ntrue: b\n1.10: c"
    values = ["no", "1:30", "2027-01-02", 10, 31, 1000.0, None, True, "1", 1.0, "1"]
    assert load_document(text.encode()).data == {"on": values, "404": "a", "true": "b", "1.10": "c"}


def test_a_merge_yields_to_the_maps_own_keys_and_to_earlier_merges():
    document = load_document(b"a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n  '<<': 4\n---\n")
    assert document.data["c"] == {"x": 3, "y": 1, "z": 2, "<<": 4}
    assert document.line_of(("c", "z")) == 2


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("", 1, "empty"),
        ("# nothing\n", 1, "empty"),
        ("a: 1\n---\nb: 2\n", 3, "second YAML document"),
        ("a: 1\nb: 2\na: 3\n", 3, "already set on line 1"),
        ("1: a\n'1': b\n", 2, "already set on line 1"),
        ('{"a": {"b": 1,\n"\\u0062": 2}}', 2, "already set on line 1"),
        ("a: 1\n[b]: 2\n", 2, "not text"),
        ("a: 1\nb: .nan\n", 2, ".nan is not a number"),
        ("a: -.inf\n", 1, "is not a number"),
        ('{"a":\nNaN}', 2, "NaN is not a number"),
        ('{"a":\n[1e999]}', 2, "1e999 is not a number"),
        pytest.param("a: 0x" + "f" * 5000, 1, "is not a number", id="long yaml number"),
        pytest.param('{"a": ' + "9" * 5000 + "}", 1, "is not a number", id="long json number"),
        ('{"a":\n"\\ud800"}', 2, "surrogate"),
        ('a: 1\nb: "\\ud800"\n', 2, "Unicode"),
        ("a: !!python/name:os.getcwd ''\n", 1, "as a tag"),
        ("a: !!set {b}\n", 1, "as a tag"),
        ("a: !!int b\n", 1, "as a tag"),
        ("a: ! grep x\n", 1, "in quotes"),
        ("a: *.log\n", 1, "in quotes"),
        ("a: &a [*a]\n", 1, "names no value"),
        ("a: {<<: 1}\n", 1, "merges a map"),
        ("a: 1\nb: {{ x }}\n", 2, '"{{ name }}"'),
        ("a: 1\nb: {{ x }} and more\n", 2, '"{{ name }}"'),
        ("a: 1\nb: {{ x | default('') }}\n", 2, '"{{ name }}"'),
        ("a: 1\nb: {c: echo {{ x }}}\n", 2, '"{{ name }}"'),
        ("a:\n\tb: 1\n", 2, "not tabs"),
        ("```yaml\na: 1\n```\n", 1, "Markdown fence"),
        ("a:\xa01\nb: 2\n", 2, "Line 1 holds a no-break space"),
        ('// why\n{"a": 1}', 1, "no comments"),
        ('{\n// why\n"a": 1}', 2, "no comments"),
        ("a: echo: b\n", 1, "holds ': '"),
        ('a: "open\nb: 1\nc: 2\n', 1, "quotes"),
        ('a: "\\d+"\n', 1, "backslash"),
        ("é: é\nb: \x1b\n", 2, "U+001B"),
        (b"a: 1\nb: caf\xe9\n", 2, "Save it as UTF-8"),
        ('{"a": 1,\n}', (1, 2), "spare comma"),
        ('{"a": 1,\n// why\n"b": 2}', 2, "no comments"),
    ],
)
def test_a_bad_file_gets_one_fault_with_its_line_and_cause(source, line, words):
    (fault,) = faults_of(source)
    assert fault.line in (line if isinstance(line, tuple) else (line,))
    assert words in str(fault)
    assert fault.remedy


@pytest.mark.parametrize("start", ["a: ", '{"a": '])
def test_nesting_stops_at_the_limit_however_deep_it_goes(start):
    def nested(depth):
        return start + "[" * (depth - 1) + "]" * (depth - 1) + ("}" if "{" in start else "")

    assert "a" in load_document(nested(100).encode()).data
    for depth in (101, 500_000):
        assert "limit of 100 levels" in faults_of(nested(depth))[0].message


def test_aliases_cannot_pass_the_limits():
    wide = "a0: &a0 text\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    deep = "a0: &a0 text\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert "limit of 5 MB" in faults_of(wide)[0].message
    assert "limit of 100 levels" in faults_of(deep)[0].message


def test_a_file_past_the_size_limit_is_refused():
    with pytest.raises(TooLarge, match="5 MB"):
        load_document(b" " * (PIPELINE_BYTES + 1))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"{}[]:,-?|>'\"\n\t #\\", '{"a":', "&a ", "*a", "<<: ", "!!", "a", "1", ": ", "NaN"])))
def test_any_text_gives_json_data_or_faults_with_lines(pieces):
    try:
        document = load_document("".join(pieces).encode())
    except InvalidPipeline as refusal:
        assert refusal.faults
        assert all(fault.line for fault in refusal.faults)
    else:
        assert json.loads(json.dumps(document.data, allow_nan=False)) == document.data
        assert document.line_of(("a", 0)) >= 1


def test_loading_a_document_imports_nothing_heavy():
    script = (
        "import sys; from stepwell.formats.documents import load_document; load_document(b'a: 1');"
        "print([name for name in ('pydantic', 'pydantic_core', 'jinja2') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
