"""`sandbox: true` needs no feature."""

import json

import pytest

from stepwell.activities.processes.sandbox import can_confine
from support.steps import step

CORE_ALONE = """
import sys
from importlib.metadata import entry_points
from stepwell import app

app.FEATURES.clear()
sys.exit(entry_points(group="console_scripts")["stepwell"].load()())
"""


@pytest.mark.skipif(not can_confine(), reason="this kernel has no Landlock")
def test_the_core_alone_confines_a_script(new_stack):
    stack = new_stack()
    text = f'date > "$TMPDIR/own" && ! cat {stack.home}/token'
    check = step("check", "pipeline.bashScript", {"script": text, "sandbox": True})
    (stack.folder / "check.json").write_text(json.dumps({"id": "check", "steps": [check]}))
    done = stack.python(CORE_ALONE, "run", "check.json")
    assert done.returncode == 0 and (stack.home / "token").exists(), done.stderr
