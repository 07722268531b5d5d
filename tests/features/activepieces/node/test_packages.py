import asyncio
import threading

import pytest
import uvloop

from stepwell.activities.processes.npm import installed
from stepwell.engine.errors import StepError
from stepwell.features.activepieces.node.packages import dependencies_of
from support.servers.registry import Registry

WANTED = {"tiny": "1.0.0"}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with Registry({"tiny": "exports.size = 1"}, scripts={"postinstall": f"touch {tmp_path}/script-ran"}) as server:
        for name, value in server.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        yield server


def test_two_at_once_install_once_and_run_no_script(registry, tmp_path):
    said = []

    async def both():
        return await asyncio.gather(installed(WANTED, said.append), installed(WANTED, said.append))

    first, second = uvloop.run(both())
    assert first == second == uvloop.run(installed(WANTED, said.append))
    assert (first / "node_modules/tiny/index.js").read_text() == "exports.size = 1"
    assert len(said) == 1
    assert not (tmp_path / "script-ran").exists()


def test_an_interrupted_install_never_passes_for_a_whole_one(registry):
    serve, asked, go_on = registry.answer, threading.Event(), threading.Event()

    def stall(request):
        if request.path.endswith(".tgz"):
            asked.set()
            go_on.wait(60)
        return serve(request)

    async def interrupt():
        task = asyncio.create_task(installed(WANTED, print))
        assert await asyncio.to_thread(asked.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    registry.answer = stall
    uvloop.run(interrupt())
    go_on.set()
    assert (uvloop.run(installed(WANTED, print)) / "node_modules/tiny/index.js").exists()


@pytest.mark.parametrize("text", ["", " \r\n", "{}", '\ufeff{"dependencies": {}}', '{"scripts": {"install": "x"}}'])
def test_a_package_json_without_dependencies_has_none(text):
    assert dependencies_of(text) == {}


@pytest.mark.parametrize("version", ["1.2.3", "^1.2", ">=1 <3 || 4.x", "latest", "*", "npm:@scope/other@~2.0.1"])
def test_a_dependency_may_have_any_version_of_the_registry(version):
    assert dependencies_of({"dependencies": {"@a/b": version}}) == {"@a/b": version}


@pytest.mark.parametrize("version", ["file:x", "../x", "..", "x.tgz", "user/repo", "git+ssh://host/x", "http://x/y", 1])
def test_a_dependency_from_anywhere_else_is_refused(version):
    with pytest.raises(StepError, match="a version from the registry"):
        dependencies_of({"dependencies": {"a": version}})
