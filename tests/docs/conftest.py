import pytest

from support.manual import Reader
from support.workspaces import new_workspace


@pytest.fixture
def follow(request, tmp_path):
    """Opens a page: on the stack given, or else in a new workspace of the shared one."""
    return lambda page, stack=None: Reader(page, stack or new_workspace(request.getfixturevalue("stack")), tmp_path)
