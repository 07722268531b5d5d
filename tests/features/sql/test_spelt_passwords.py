import json

import pytest

from stepwell.formats.registry import read_pipeline
from support.simulating import REGISTRY
from support.steps import step


@pytest.mark.parametrize(
    ("url", "is_told"),
    [
        ("postgres://etl:word@db/x", True),
        ("postgres://db/x?user=etl&password=word", True),
        ("postgres://etl:{{ secrets.PASSWORD }}@db:5432/x", False),
        ("postgres://etl@db:5432/x", False),
    ],
)
def test_a_password_in_the_file_gets_a_warning(url, is_told):
    pipeline = {"id": "p", "steps": [step("q", "sql.query", {"url": url, "query": "SELECT 1"})]}
    faults = read_pipeline(json.dumps(pipeline).encode(), REGISTRY).faults
    assert [fault.severity for fault in faults] == ["warning"] * is_told
