import glob
import random
from functools import cache
from pathlib import Path

import pytest

from stepwell.app import load_registry
from stepwell.cli.checkouts import commit_of, source_of
from stepwell.engine.errors import InvalidPipeline, Refused
from stepwell.formats.file_trees import Disk, SentFiles
from stepwell.formats.folders import SourceFile, find_files
from stepwell.formats.records import read_entries
from stepwell.formats.remotes import repository_name, source_name
from support.folders import committed, git, pipeline, write

registry = cache(load_registry)


def found_in(folder):
    found = find_files(Disk(), [folder], registry)
    kinds = {str(file.path.relative_to(folder)): file.kind for file in found.files}
    return kinds, {str(path.relative_to(folder)) for path in found.passed_over}, found.warnings


def test_a_folder_gives_what_is_meant_for_stepwell_and_names_the_rest(tmp_path):
    wanted = {
        "a.yaml": pipeline("a", files=["data.json", "fixtures", "b.YML"]),
        "b.YML": pipeline("b").encode("utf-16"),
        "garbled.yaml": "a: [",
        "sub/typo.yaml": "id: typo\nstep:\n  - {id: a, bodyKey: pipeline.set}",
        "sub/unparsed.yaml": "id: x\r\nsteps: [",
        "sub/named.agent.yaml": pipeline("named"),
        "sub/ana.agent.yaml": "model: a:b",
        "sub/crew.team.json": "{}",
        "vars.yaml": "id: 1",
    }
    others = {
        "docker-compose.yml": "services: {}",
        "cloudbuild.yaml": "steps: [{name: gcc}]",
        "k8s.yaml": "a: 1\n---\nb: 2",
        "schema.json": '{"properties": {"bodyKey": {}, "steps": {}}}',
        "chart/service.yaml": "{{- if .Values.x }}",
        "group_vars/vars.yml": "password: hunter2",
        "fixtures/sample.yaml": pipeline("sample"),
    }
    unsaid = ["data.json", "a.test.yaml", ".github/workflows/ci.yml", ".old.yaml", "node_modules/x/p.yaml", "notes.md"]
    write(tmp_path, wanted | others | dict.fromkeys(unsaid, "id: unsaid"))
    kinds, passed_over, _ = found_in(tmp_path)
    special = {"sub/ana.agent.yaml": "agent", "sub/crew.team.json": "team", "vars.yaml": "variable"}
    assert kinds == dict.fromkeys(wanted, "pipeline") | special
    assert passed_over == set(others)


def test_links_are_followed_once_and_only_inside_the_repository(tmp_path):
    files = {"r/p/sub/a.yaml": pipeline("a"), "r/shared/b.yaml": pipeline("b"), "out/c.yaml": pipeline("c")}
    top = write(tmp_path, files | {"r/.git/config": "", "r/p/vars.eu.yaml": "A: 1"}) / "r/p"
    links = {"alias.yaml": "sub/a.yaml", "again": "sub", "up": "..", "shared": "../shared", "out": "../../out"}
    for name, target in (links | {"vars.us.yaml": "vars.eu.yaml"}).items():
        (top / name).symlink_to(target)
    kinds, _, [warning] = found_in(top)
    assert set(kinds) == {"sub/a.yaml", "shared/b.yaml", "vars.eu.yaml", "vars.us.yaml"}
    assert warning.file == str(top / "out")


@pytest.mark.parametrize(
    ("patterns", "outcome"),
    [
        (["../lib/*.sh", "own.sh"], ["lib/a.sh", "own.sh"]),
        (["linked.sh"], ["linked.sh"]),
        (["../lib"], ["lib/a.sh"]),
        (["../../outside.txt"], "outside the repository"),
        (["lib/../../lib/a.sh"], "outside the repository"),
        (["away.txt"], "a link that leads outside"),
        (["../.git/config"], "git's own"),
        (["token"], "git's own"),
        (["own.sh", "../own.sh"], "a second own.sh"),
    ],
)
def test_files_reach_the_repository_and_no_further(tmp_path, patterns, outcome):
    write(tmp_path, dict.fromkeys(["outside.txt", "r/.git/config", "r/lib/a.sh", "r/own.sh", "r/p/own.sh"], ""))
    links = {"p/linked.sh": "../lib/a.sh", "p/away.txt": "../../outside.txt", "p/token": "../.git/config"}
    for name, target in (links | {"lib/loop": "."}).items():
        (tmp_path / "r" / name).symlink_to(target)
    file = SourceFile(write(tmp_path, {"r/p/p.yaml": pipeline("p", files=patterns)}) / "r/p/p.yaml")
    if isinstance(outcome, list):
        assert list(file.attachments) == outcome
    else:
        with pytest.raises(InvalidPipeline, match=outcome):
            _ = file.attachments


def test_patterns_match_as_the_standard_glob_does_on_disk_and_in_a_request(tmp_path):
    chance = random.Random(1)
    folders, leaves = ["a", "b", ".h", "[c]"], ["x.sh", "y.txt", ".e"]
    names = {"/".join([*chance.choices(folders, k=chance.randrange(4)), chance.choice(leaves)]) for _ in range(60)}
    write(tmp_path, dict.fromkeys(names, ""))
    trees = {tmp_path: Disk(), Path(): SentFiles(dict.fromkeys(names, b""), {})}
    matched = 0
    for _ in range(300):
        parts = chance.choices(["*", "**", "a", "?", ".*", "[ab]", "[[]c]"], k=chance.randrange(3))
        pattern = "/".join([*parts, chance.choice(["*", "*.sh", "b", ".e", "*/"])])
        tops = glob.glob(pattern, root_dir=tmp_path, recursive=True)  # noqa: PTH207
        below = (glob.glob(f"{glob.escape(top)}/**", root_dir=tmp_path, recursive=True) for top in tops)  # noqa: PTH207
        expected = {Path(name).as_posix() for some in (tops, *below) for name in some} & names
        matched += bool(expected)
        for root, tree in trees.items():
            try:
                assert set(tree.matches(root, pattern, root)) == expected, pattern
            except Refused:
                assert not expected, pattern
    assert matched > 150


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("vars.yaml", "A: 1\nPYTHON: 3.10", r"vars.yaml:2: error: 3.10 would be read as the number 3.1"),
        ("vars.yaml", "A: 1\nB C: 2", "vars.yaml:2: error"),
        ("vars.yaml", "- A", "holds a list"),
        ("a.agent.yaml", "name: A\nmodle: a:b", r"a.agent.yaml:2: .*modle"),
        ("a b.agent.yaml", "name: A", "id cannot be"),
        ("a.agent.yaml", "apiKeySecret: sk-ant-api03-Zx81kQ0pLm3NvB7tYw2R", "^(?!.*Zx81).*name of a secret"),
    ],
)
def test_a_bad_record_is_told_with_its_place(tmp_path, name, text, cause):
    with pytest.raises(InvalidPipeline, match=cause):
        read_entries(SourceFile(write(tmp_path, {name: text}) / name), registry())


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/acme/ops",
        "https://x-access-token:s3c/r@t@GitHub.com:443/Acme/Ops.git/",
        "https://github.com/acme/ops.git?token=s3cr3t",
        "git@github.com:acme/ops.git",
        "ssh://git@ssh.github.com:443/acme/ops.git",
    ],
)
def test_a_repository_has_one_name_with_no_token(address):
    assert repository_name(address) == source_name(address) == "github.com/acme/ops"


def test_clones_share_a_source_and_a_changed_file_makes_the_commit_dirty(tmp_path):
    one, other = (write(tmp_path / name, {"Pipes/a.yaml": "a", "notes": "a"}) for name in ("one", "other"))
    assert source_of(one / "Pipes") == str(one / "Pipes")
    commit = committed(one, "https://ci:s3cr3t@example.com/acme/ops.git")
    committed(other, "git@example.com:acme/ops")
    git(other, "remote", "rename", "origin", "upstream")
    name = "example.com/acme/ops:Pipes"
    assert source_of(one / "Pipes") == source_of(other / "Pipes") == source_name(name) == name
    write(one, {"notes": "b"})
    assert [commit_of(one, {name}) for name in ("Pipes/a.yaml", "notes")] == [commit, f"{commit}-dirty"]
