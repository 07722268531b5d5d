"""What validation finds in a Python script, and what its output becomes."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from stepwell.activities.python.script_output import NotJson, encoded
from stepwell.app import load_registry
from stepwell.cli.pipeline_files import PipelineFile
from stepwell.engine.jsondata import normalise, parse
from stepwell.formats.registry import read_pipeline
from support.steps import step

MAIN = "def main(): pass"


def faults(**given):
    pipeline = {"id": "p", "steps": [step("a", "pipeline.pythonScript", given)]}
    return read_pipeline(json.dumps(pipeline).encode(), load_registry()).faults


def header(*lines):
    return "\n".join(["# /// script", *(f"# {line}" for line in lines), "# ///", MAIN])


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "needs `script` or `file`"),
        ({"script": MAIN, "file": "a.py"}, "both"),
        ({"file": "/etc/a.py"}, "plain path"),
        ({"file": "{{ name }}.py"}, "plain path"),
        ({"script": "x = 1\ndef main(:"}, "on line 2 of the script"),
        ({"script": f"{MAIN}\nreturn 1"}, "'return' outside function"),
        ({"script": "x = '\0'"}, "null bytes"),
        ({"script": "x = " + "-" * 100_000 + "1"}, "nested too deeply"),
        ({"script": "print(1)"}, "no function `main`"),
        ({"script": "def main():\n return {{ rows }}"}, "on line 2 of the script, `{{ }}` is not filled in"),
        ({"script": "def main():\n return '{{ rows }}'"}, "warning: Step 'a': on line 2"),
        ({"script": "def main(rows): pass", "args": {"row": 1}}, "Did you mean 'rows'?"),
        ({"script": "def main(ctx, *, rows): pass"}, "`main` needs 'rows'"),
        ({"script": "def main(a, /): pass", "args": {"a": 1}}, "position only"),
        *(
            ({"script": MAIN, "dependencies": [one]}, "is not a requirement")
            for one in ("-e .", "./lib", "a.whl", "a\n--index-url x", "a @ https://h/${HOME}", "a=1", "{{ a }}")
        ),
        ({"script": MAIN, "dependencies": ["a @ file:///lib"]}, "is on one machine"),
        ({"script": MAIN, "dependencies": ["a @ https://me:pw@h/a.whl"]}, "holds a login"),
        ({"script": header("dependencies = [", '"a",', '"a b",', "]")}, "on line 4 of the script, 'a b'"),
        ({"script": header("dependencies = [a]")}, "at line 2"),
        ({"script": header('dependences = ["a"]')}, "no key 'dependences'"),
        ({"script": header("[[tool.uv.index]]", 'url = "x"')}, "`tool.uv.index` is not followed"),
        ({"script": header('dependencies = ["a"]'), "dependencies": ["b"]}, "one of the two"),
        ({"script": f"# /// script\n{MAIN}"}, "has no end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_found_once(given, said):
    [fault] = faults(**given)
    assert said in str(fault)


@pytest.mark.parametrize(
    "given",
    [
        {"script": "async def main(c: 'stepwell.StepContext', a, b=1, **more): pass", "args": {"a": 1, "z": 2}},
        {"script": "def main(context): pass", "args": {"context": "of my own"}},
        {"script": "def main(a): pass", "args": "{{ {'a': 1} }}"},
        {"script": "from helper import run as main", "args": {"a": 1}},
        {"script": "def main(): return f'{{{1}}}', {'a': {'b': 1}}, '{% raw'"},
        {"script": "\ufeff" + header("dependencies = [\"a[b]>=1; os_name == 'posix'\"]").replace("\n", "\r\n")},
    ],
)
def test_a_sound_script_has_none(given):
    assert faults(**given) == []


def test_validation_reads_the_file(tmp_path):
    (path := tmp_path / "p.yaml").write_text(
        "id: p\nsteps:\n  - id: a\n    bodyKey: pipeline.pythonScript\n    with:\n      file: job.py\n"
    )
    [fault] = PipelineFile(path).faults(load_registry())
    assert fault.line == 6 and "'job.py' matches no file" in fault.message
    (tmp_path / "job.py").write_bytes(b"# coding: latin-1\nx = '\xe9'\ndef main(:\n")
    [fault] = PipelineFile(path).faults(load_registry())
    assert fault.line == 6 and "on line 3 of job.py" in fault.message


@dataclass
class Row:
    price: Decimal


def test_values_stay_exact():
    moment, colour = datetime(2027, 1, 2, 3, 4, 5, 6, UTC), Enum("Colour", {"RED": "red"}).RED
    output = {date(2027, 1, 2): [Row(Decimal("0.10")), moment, time(1), UUID(int=1), Path("a"), colour], 1: {2, 1}}
    assert parse(encoded(output)) == normalise(output)[0]
    others = [Decimal("1E+3"), -timedelta(seconds=90.5), timedelta(0), (n for n in (1, 2)), {"a": 1}.keys()]
    assert parse(encoded(others)) == ["1000", "-PT90.5S", "PT0S", [1, 2], ["a"]]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ({"a": [b"x"]}, r"output\['a'\]\[0\] is of the type bytes"),
        ({1: 1, "1": 2}, "two keys"),
        ({(1,): 1}, "a key must"),
    ],
)
def test_what_would_be_lost_is_refused(output, said):
    with pytest.raises(NotJson, match=said):
        encoded(output)


_PLAIN = (
    some.none() | some.booleans() | some.integers() | some.floats(allow_nan=False, allow_infinity=False) | some.text()
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(some.recursive(_PLAIN, lambda inner: some.lists(inner) | some.dictionaries(some.text(), inner), max_leaves=8))
def test_plain_data_comes_back_as_it_was(data):
    assert repr(parse(encoded(data))) == repr(data)
