import pytest

from support.agent_fixtures import model, repo  # noqa: F401
from support.workspaces import new_workspace


@pytest.fixture
def own(stack):
    """The shared stack, in a workspace of this test's own."""
    return new_workspace(stack)
