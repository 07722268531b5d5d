import pytest

from support.stack import ok
from support.workspaces import new_workspace


@pytest.fixture
def own(stack):
    """A workspace of this test's own, in which no built-in pipeline answers its events."""
    inside = new_workspace(stack)
    for template in inside.items("/templates"):
        if template["enabled"]:
            ok(inside.api.patch(f"/templates/{template['id']}", json={"enabled": False}))
    return inside
