"""Fixtures for the tests of agents and spaces."""

import pytest

from support.repos import new_repo
from support.servers.model_server import ModelServer


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def repo(tmp_path):
    """A repository with links that lead out of it, to `private.txt` beside it."""
    (tmp_path / "private.txt").write_text("private words\n")
    folder = tmp_path / "shop"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path / "private.txt")
    (folder / "up").symlink_to(tmp_path)
    (folder / "inner").symlink_to(".git")
    return new_repo(folder, {"notes.txt": "plain words\n", "src/dos.txt": "one\r\ntwo\r\n"})
