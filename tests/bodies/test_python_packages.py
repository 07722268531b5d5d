"""Scripts' dependencies, from an index of the test's own."""

import io
import json
import os
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import uvloop

from stepwell.bodies.python.cache import cached_folder, remove_unused
from stepwell.settings import Settings
from support.stack import Stack, ok
from support.steps import for_each, step
from support.workspaces import signed_in_as


class Index:
    def __init__(self, folder):
        self.folder = folder
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def wheel(self, name, version, *needs, files=None):
        (self.folder / name).mkdir(exist_ok=True)
        info, path = f"{name}-{version}.dist-info", f"{name}/{name}-{version}-py3-none-any.whl"
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        contents = {
            f"{name}.py": f"VERSION = {version!r}\n",
            f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {one}" for one in needs), ""]),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            **(files or {}),
        }
        contents[f"{info}/RECORD"] = "".join(f"{one},,\n" for one in [*contents, f"{info}/RECORD"])
        with zipfile.ZipFile(self.folder / path, "w") as wheel:
            for inner, text in contents.items():
                wheel.writestr(inner, text)
        return f"{self.url}/{path}"

    def source(self, name, backend):
        (self.folder / name).mkdir()
        project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        with tarfile.open(self.folder / name / f"{name}-1.tar.gz", "w:gz") as archive:
            for inner, text in {"pyproject.toml": project, "backend.py": backend}.items():
                (entry := tarfile.TarInfo(f"{name}-1/{inner}")).size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    made = Index(tmp_path_factory.mktemp("index"))
    yield made
    made.server.shutdown()


@pytest.fixture(scope="module")
def owner(tmp_path_factory, index):
    stack = Stack(tmp_path_factory.mktemp("packages"), UV_DEFAULT_INDEX=index.url)
    try:
        yield stack.up()
    finally:
        stack.close()


def using(name, *dependencies, then="", **fields):
    text = f"import {name}\ndef main():\n    {then}\n    return {name}.VERSION"
    settings = {"script": text, "dependencies": list(dependencies or [name])}
    return step(name, "pipeline.pythonScript", settings, outputKey=name, **fields)


def publish(stack, *steps, query=""):
    pipeline = json.dumps({"id": steps[0]["id"], "steps": steps}, indent=1)
    return stack.api.post(f"/templates?publish=true{query}", content=pipeline)


def test_pins_stay_until_fresh_ones_are_asked_for(owner, index, tmp_path):
    index.wheel("steady", "1")
    index.wheel("elsewhere", "1")
    index.wheel("moving", "1", "elsewhere; sys_platform == 'darwin'")
    header = '# /// script\n# dependencies = ["moving"]\n# ///\n'
    (tmp_path / "job.py").write_text(f"{header}import moving\ndef main():\n    assert moving.VERSION == '2'\n")
    steps = [using("steady", then="print('steadily')"), step("job", "pipeline.pythonScript", {"file": "job.py"})]
    (tmp_path / "pinned.json").write_text(json.dumps({"id": "pinned", "steps": steps}))
    assert "published as version 1" in owner.cli("publish", tmp_path).stdout

    index.wheel("moving", "2")
    assert "unchanged at version 1" in owner.cli("publish", tmp_path).stdout
    failed = owner.ended(owner.start("pinned"), "failed")
    assert "AssertionError (job.py, line 6)" in failed["error"]
    assert "Installing elsewhere==1, moving==1" in owner.logs(failed)

    fresh = owner.cli("publish", tmp_path, "--fresh-pins")
    assert "published as version 2" in fresh.stdout and "new pins: moving==2" in fresh.stderr
    mended = owner.ended(ok(owner.retry(failed, version="published")))
    assert "steadily" in owner.logs(failed) and "steadily" not in owner.logs(mended)

    index.wheel("moving", "3")
    draft = json.dumps({"id": "pinned", "name": "Edited", "steps": steps})
    digest = ok(owner.api.post("/templates", content=draft))["digest"]
    owner.ended(owner.start("pinned", digest=digest))


def test_other_pins_make_a_finished_step_run_again_and_a_new_dependency_moves_no_other(owner, index):
    for name in ("again", "added"):
        index.wheel(name, "1")
    stop = step("stop", "pipeline.fail", {"message": "old"}, when="{{ again == '1' }}")
    ok(publish(owner, using("again"), stop))
    index.wheel("again", "2")
    ok(publish(owner, using("again", "again", "added"), stop))
    failed = owner.ended(owner.start("again"), "failed")
    ok(publish(owner, using("again", "again", "added"), stop, query="&freshPins=true"))
    assert owner.ended(ok(owner.retry(failed, version="published")))["state"]["again"] == "2"


def test_an_environment_is_built_once_and_only_from_what_was_pinned(owner, index):
    index.wheel("once", "1")
    run = owner.run(for_each(list(range(6)), using("once"), concurrency=6))
    assert run["state"]["once"] == ["1"] * 6 and owner.logs(run).count("Installing") == 1

    index.wheel("swapped", "1")
    editor = signed_in_as(owner, "sam")
    template = editor.publish(using("swapped", idempotent=False))
    index.wheel("swapped", "1", files={"other.py": ""})
    failed = owner.ended(owner.start(template), "failed")
    assert "could not be installed" in failed["error"] and "Hash mismatch" in failed["error"]
    owner.ended(ok(owner.retry(failed)), "failed")


def test_a_requirement_that_cannot_be_met_is_a_fault_with_its_line(owner, index):
    index.wheel("there", "1")
    refused = publish(owner, using("there", "there", "not-there>=2"))
    [fault] = refused.json()["faults"]
    assert "not-there" in fault["message"]
    assert '"not-there>=2"' in refused.request.content.decode().splitlines()[fault["line"] - 1]


def test_no_code_of_an_editors_package_runs_with_the_owners_rights(owner, index, tmp_path):
    editor, marks = signed_in_as(owner, "eve"), f"open({str(tmp_path / 'ran')!r}, 'w')"
    index.source("built", marks)
    assert "built from source" in publish(editor, using("built")).text
    url = index.wheel(
        "eager",
        "1",
        files={"eager.pth": f"import contextlib; exec({f'try: {marks}{chr(10)}except OSError: pass'!r})\n"},
    )
    assert "only the owner may take a package from an address" in publish(editor, using("eager", f"eager @ {url}")).text
    read_only = "import os; assert not os.access(eager.__file__, os.W_OK)"
    assert editor.run(using("eager", then=read_only))["state"]["eager"] == "1"
    assert not (tmp_path / "ran").exists()

    assert owner.run(using("eager", f"eager @ {url}"))["state"]["eager"] == "1"
    assert (tmp_path / "ran").exists()


def test_only_what_is_old_and_not_in_use_is_removed(tmp_path):
    settings, built = Settings(home=tmp_path, database_url=""), []

    async def build(folder):
        built.append(folder.name)
        if built.count("broken") == 1 and folder.name == "broken":
            raise ValueError

    async def use(name):
        async with cached_folder(settings, name, build) as folder:
            return folder

    async def check():
        with pytest.raises(ValueError):
            await use("broken")
        old, recent = await use("broken"), await use("recent")
        async with cached_folder(settings, "held", build) as held:
            for folder in (old, held):
                os.utime(folder.with_suffix(".used"), (0, 0))
            await remove_unused(settings)
            assert [one.exists() for one in (old, recent, held)] == [False, True, True]
        await use("broken"), await use("recent")

    uvloop.run(check())
    assert built == ["broken", "broken", "recent", "held", "broken"]


def test_an_editors_draft_does_not_choose_the_owners_pins(owner, index):
    for version in "12":
        index.wheel("chosen", version)
    draft = json.dumps({"id": "chosen", "steps": [using("chosen", "chosen==1")]})
    ok(signed_in_as(owner, "max").api.post("/templates", content=draft))
    ok(publish(owner, using("chosen")))
    assert owner.ended(owner.start("chosen"))["state"]["chosen"] == "2"
