import json
import subprocess

import pytest

from stepwell.engine.errors import Refused
from stepwell.features.control_center.exporting import plain_script
from stepwell.formats.registry import export_pipeline
from support.control_center import REGISTRY, play, read
from support.steps import gate, put, script, step


def exported(*steps, **fields):
    return export_pipeline(
        REGISTRY.formats, read({"id": "own", "steps": steps, **fields}).require(), b"", "native", "control-center"
    )


@pytest.mark.parametrize("n", [1, 9])
def test_a_native_pipeline_does_the_same_after_a_round_trip(n):
    steps = (
        script("said", "echo {{ n }} '{{ input.word }}'", retryPolicy={"maxAttempts": 2}, timeout="1m"),
        step("big", "pipeline.condition", {"if": "{{ n > 5 }}"}, kind="router"),
        script("shout", 'echo "{{ said }}!"', after=[{"step": "big", "route": True}], idempotent=False),
    )
    fields = {
        "inputs": [{"key": "n", "type": "number"}, {"key": "word"}],
        "triggers": [{"type": "schedule", "every": "1h"}],
    }
    file, input = exported(*steps, **fields), {"n": n, "word": "a  b"}
    here, there = play({"id": "own", "steps": steps, **fields}, input), play(file, input)
    assert there.status == "completed" and there.state == here.state | {"big_route": json.dumps(n > 5)}
    assert read(file).require().triggers[0].every == "3600s"


def test_an_exported_script_keeps_each_value_inside_double_quotes():
    text = plain_script("""# it's {{ v }}\nprintf '<%s>' {{ v }} "a{{ v }}" 'b{{ v }}' "$(echo {{ v }})" \\' {{ v }}""")
    done = subprocess.run(["bash", "-c", text.replace("{{v}}", "1;  2'")], capture_output=True, text=True, check=True)
    assert done.stdout == "<1;  2'><a1;  2'><b1;  2'><1;  2'><'><1;  2'>"


def test_every_step_that_cannot_be_expressed_is_named():
    steps = put("set", 1), gate(), script("sum", "echo {{ set + 1 }}"), script("doc", "cat <<E\n{{ set }}\nE")
    with pytest.raises(Refused) as refusal:
        exported(*steps, script("maybe", "true", when=False), budgetUsd=1.0)
    named = [line.partition(":")[0] for line in str(refusal.value).splitlines()[1:]]
    assert named == ["The pipeline", *(f"Step '{name}'" for name in ("set", "ask", "sum", "doc", "maybe"))]
