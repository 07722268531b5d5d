"""Installing from conda-forge."""

import subprocess

import pytest

from stepwell.activities.processes.conda import CondaProgram


@pytest.mark.large  # It downloads every time.
def test_a_set_of_packages_is_installed_for_the_folder_that_it_ends_up_in(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    # `file` has the place of its database written into its library.
    tools = CondaProgram("tools", "two tools", ("file", "bubblewrap"), 3, "", programs=("file", "bwrap"))
    assert not tools.is_installed
    program = tools.installed()
    said = subprocess.run([program, "--brief", program.with_name("bwrap")], capture_output=True, text=True)
    assert (said.stdout[:3], said.stderr, program.parents[1]) == ("ELF", "", tmp_path / "stepwell/tools")
