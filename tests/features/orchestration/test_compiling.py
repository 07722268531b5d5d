import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from stepwell.app import load_registry
from stepwell.features.orchestration.compiling import compile_plan
from stepwell.features.orchestration.models import Proposal
from stepwell.formats.registry import read_pipeline

PROSE = "PROSE {{ 7 * 7 }} {% broken"
KEYS = ("a", "items", "research", "begin", "A", "sub_a")


def plan(*parts, **fields):
    parts = [{"title": PROSE, "description": PROSE, "roleKey": "r", **part} for part in parts or [{"key": "a"}]]
    roles = [{"roleKey": "r", "hireSpec": {"title": PROSE, "instructions": PROSE}}]
    synthesis = {"roleKey": "r", "prompt": PROSE}
    return {"goal": PROSE, "roles": roles, "subTickets": parts, "synthesis": synthesis, **fields}


@st.composite
def plans_and_approvals(draw):
    keys = draw(st.lists(st.sampled_from(KEYS), min_size=1, unique=True))
    parts = [{"key": key, "dependsOn": [k for k in keys[:at] if draw(st.booleans())]} for at, key in enumerate(keys)]
    extras = {"research": {"roleKey": "r", "prompt": PROSE}, "discussion": {"prompt": PROSE}}
    written = plan(*draw(st.permutations(parts)), **{k: v for k, v in extras.items() if draw(st.booleans())})
    return Proposal.model_validate(written), keys[: draw(st.integers(1, len(keys)))]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(plans_and_approvals())
def test_any_plan_compiles_to_one_valid_pipeline_with_none_of_its_prose(drawn):
    proposal, approved = drawn
    compiled = compile_plan("p-1", proposal, approved, {"r": {"agentId": "x"}})
    source = json.dumps(compiled.pipeline)
    assert source == json.dumps(compile_plan("p-1", proposal, approved[::-1], {"r": {"agentId": "x"}}).pipeline)
    assert "PROSE" not in source
    assert read_pipeline(source.encode(), load_registry(())).faults == []
    steps = {step["id"]: step for step in compiled.pipeline["steps"]}
    for key in proposal.keys:
        assert (steps[f"sub_{key}"]["after"] == [f"gate_{key}"]) == (key not in approved)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (plan({"key": "a", "dependsOn": ["b"]}, {"key": "b", "dependsOn": ["a"]}), "in a circle"),
        (plan({"key": "a", "dependsOn": ["z"]}), "depends on 'z'"),
        (plan({"key": "a"}, {"key": "a"}), "two subTickets"),
        (plan({"key": "a", "roleKey": "z"}), "no role 'z'"),
        (plan({"key": "a }}"}), "should match pattern"),
        (plan(*({"key": f"k{n}"} for n in range(17))), "at most 16"),
        (plan(roles=[{"roleKey": f"r{n}", "existingAgentId": "x"} for n in range(9)]), "at most 8"),
        (plan(roles=[{"roleKey": "r"}]), "exactly one"),
        (plan(roles=[{"roleKey": "r", "hireSpec": {"title": "t", "instructions": "i", "tools": ["run"]}}]), "Extra"),
        (plan({"key": "a", "expectedOutputSchema": {"type": "wrong"}}), "not a valid JSON Schema"),
        (plan({"key": "a", "expectedOutputSchema": {"$ref": "other.json"}}), "not inside it"),
    ],
)
def test_a_plan_that_breaks_a_rule_is_refused_with_its_cause(written, cause):
    with pytest.raises(ValidationError, match=cause):
        Proposal.model_validate(written)
