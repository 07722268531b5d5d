import json
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.cli.connection import _Remote
from stepwell.cli.output import harmless
from stepwell.cli.pipeline_files import PipelineFile
from stepwell.cli.progress import Progress
from stepwell.engine.errors import InvalidPipeline, Refused
from stepwell.settings import Settings


@settings(derandomize=True)
@given(st.text(st.sampled_from("\x1b[]0;2Jm\x07\x9b\x00\r\n\tab") | st.characters()))
def test_no_control_character_is_left_in_shown_text(text):
    assert {char for char in harmless(text) if unicodedata.category(char) == "Cc"} <= {"\n", "\t"}


def test_the_command_loads_nothing_heavy_before_it_needs_to():
    program = "import sys; from stepwell.cli.main import build_app; build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True, check=True).stdout
    assert not {"pydantic", "httpx2", "rich", "sqlalchemy", "temporalio", "fastapi", "yaml"} & set(loaded.split())


def test_the_homes_token_is_for_loopback_only(tmp_path):
    home = Settings(tmp_path, "")
    home.token_file.write_text("secret\n")
    assert _Remote("http://localhost:1/", "", home).locate().token == "secret"
    for url in ("https://stepwell.example", "http://127.0.0.1.example", "http://localhost@stepwell.example"):
        with pytest.raises(Refused, match="STEPWELL_TOKEN"):
            _Remote(url, "", home)


@pytest.fixture
def collect(tmp_path):
    folder = tmp_path / "pipeline [1]"
    for name in ("a.sh", ".env", "lib/b.sh", "lib/.secret", "lib/deep/c.txt", "../outside.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "links").mkdir()
    (folder / "links/out").symlink_to(tmp_path / "outside.txt")

    def collect(pattern):
        (folder / "p.json").write_text(json.dumps({"id": "p", "files": [pattern]}))
        return list(PipelineFile(folder / "p.json").attachments)

    return collect


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("./a.sh", ["a.sh"]),
        ("**/*.sh", ["a.sh", "lib/b.sh"]),
        ("lib", ["lib/b.sh", "lib/deep/c.txt"]),
        ("lib/**", ["lib/b.sh", "lib/deep/c.txt"]),
        (".env", [".env"]),
    ],
)
def test_globs_take_folders_whole_and_hidden_files_only_by_name(collect, pattern, names):
    assert collect(pattern) == names


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("*.py", "matches no file"), ("../outside.txt", "outside"), ("/outside.txt", "outside"), ("links", "a link")],
)
def test_a_glob_that_matches_nothing_or_leads_outside_is_refused(collect, pattern, cause):
    with pytest.raises(InvalidPipeline, match=cause):
        collect(pattern)


def test_a_large_loop_is_shown_in_a_few_lines():
    progress = Progress(verbose=False)
    loop = {"seq": 0, "parentSeq": None, "path": "each", "role": "step", "status": "running"}
    progress.take("node", loop)
    for seq in range(1, 100_001):
        item = {"seq": seq, "parentSeq": 0, "path": f"each[{seq}]", "role": "item"}
        progress.take("node", {**item, "status": "failed" if seq % 100 == 0 else "completed"})
    progress.take("node", {**loop, "status": "completed"})
    lines = [text for _, text in progress.new_lines()]
    assert len(lines) == 11
    assert lines[-1] == "✓ each  100,000 items, 1,000 failed"
