"""Outside material, which is kept beside the checkout and not in it."""

import json
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def shared_path(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def shared_cases(name):
    """Parameters for a test: one for each line of a JSON Lines file, or one that skips."""
    if not (SHARED / name).exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"../shared/{name} is absent"))]
    cases = [json.loads(line) for line in (SHARED / name).read_text().splitlines()]
    return [pytest.param(case, id=case.get("name", str(number))) for number, case in enumerate(cases)]
