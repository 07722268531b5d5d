import pytest

from support.manual import Reader
from support.workspaces import new_workspace

_READERS = pytest.StashKey()


@pytest.fixture
def follow(request, tmp_path):
    """Opens the page that `@follows` names: on the stack given, or else in a new workspace of the shared one."""
    readers = request.node.stash[_READERS] = []

    def open_page(stack=None):
        readers.append(Reader(request.param, stack or new_workspace(request.getfixturevalue("stack")), tmp_path))
        return readers[-1]

    return open_page


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if _READERS in item.stash:
        assert any(reader.finished for reader in item.stash[_READERS]), "The test never followed its page to the end"
    return result
