import pytest

from support.stack import Stack


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """A running stack, shared by the tests that leave it running."""
    shared = Stack(tmp_path_factory.mktemp("stack"))
    try:
        yield shared.up()
    finally:
        shared.close()


@pytest.fixture
def new_stack(tmp_path_factory):
    """Makes stacks of the test's own, with these environment variables. They are not yet up."""
    made = []

    def make(**env):
        made.append(Stack(tmp_path_factory.mktemp("own"), **env))
        return made[-1]

    yield make
    for own in made:
        own.close()
