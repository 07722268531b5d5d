import gc
import signal

import pytest

from stepwell.app import collect_rarely
from support.stack import Stack


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    collect_rarely()


def pytest_collection_finish():
    # The modules and the tests last to the end, so no search for garbage need look through them.
    gc.freeze()
    gc.set_threshold(10_000)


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
