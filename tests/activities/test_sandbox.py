"""A sandbox's files and processes. All that its programs try for is the test's own."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import uvloop
from platformdirs import user_cache_path

from stepwell.activities.processes.launcher import Process, open_process, run_captured, run_process
from stepwell.activities.processes.sandbox import Mount, Sandboxes
from stepwell.control.folders import remove_tree
from stepwell.engine.errors import StepError
from support.confining import Step, run_in
from support.waiting import wait_for


@pytest.fixture
def step(tmp_path):
    return Step(tmp_path / "home")


@pytest.fixture
def account(tmp_path, monkeypatch):
    """Stands for the home directory of the worker's account."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(user_cache_path()))
    monkeypatch.setenv("HOME", str(folder := tmp_path / "account"))
    folder.mkdir()
    return folder


def write(folder, *names, text=None):
    for name in names:
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text or f"{name}\n")
        file.chmod(0o755 if text else 0o644)
    return [folder / name for name in names]


def readable(step, files, *mounts, **options):
    return step.bash(f"cat {' '.join(map(str, files))}", *mounts, **options).stdout.split()


def running(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[:1] == [mark] else []
    return found


def test_a_program_writes_its_mounts_its_home_and_its_tmp_and_nothing_else(step, tmp_path):
    ours, borrowed = (file.parent for file in write(step.settings.home, "spaces/ours/a", "repos/borrowed/a"))
    places = [ours, "$HOME", "$TMPDIR", "/tmp", "/dev/shm", borrowed, ours.parent, tmp_path, "/", "/etc", sys.prefix]
    name = uuid.uuid4().hex
    script = "; ".join(f"touch {place}/{name}; echo $?" for place in places)
    assert step.bash(script, Mount(ours, True), Mount(borrowed, False)).stdout.split() == [*"00000", *"111111"]
    assert (ours / name).exists() and not any(Path(place, name).exists() for place in ("/tmp", "/var/tmp", "/dev/shm"))
    assert list(step.settings.homes_directory("run-1").iterdir()) == []


def test_it_has_no_privileges_and_sees_no_other_process(step):
    script = """grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status | cut -f2; echo /proc/[0-9]*
        cat /proc/1/environ /proc/1/mem; kill -9 1; kill -INT 1; trap '' TERM; kill 0; ls /proc/self/fd | xargs"""
    done = step.bash(script)
    assert done.stdout.splitlines() == ["0" * 16, "0" * 16, "1", "/proc/1 /proc/2", "0 1 2 3"]
    assert done.stderr.count("Permission denied") == 2


def test_private_places_stay_hidden_below_a_path_that_the_owner_lists(tmp_path, account, monkeypatch):
    home = account / ".local/share/stepwell"
    secret = [".ssh/id", ".config/gh/hosts.yml", ".codex/auth.json", "keys/pgpass", "keys/temporal.key", "disk/key"]
    files = [*write(account, "notes", *secret), *write(home, "token", "runs/other/a", "skills/default/mine")]
    files += write(home, "skills/other/theirs")
    (home / "secret.key").symlink_to(account / "disk/key")
    monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(account / "keys/temporal.key"))
    step = Step(home, database_url=f"postgresql://me@db/one?passfile={account}/keys/pgpass")
    listed = Mount(Path("~"), True)
    assert readable(step, files) == ["skills/default/mine"]
    assert readable(step, files, listed) == ["notes", "skills/default/mine"]
    sandboxes = step.service(Sandboxes)
    assert [file.name for file in files if not sandboxes.hides(file, [Mount(account, True)])] == ["notes", "mine"]
    # Under another name, the next sandbox would not know them.
    moves = "; ".join(f"mv {name} moved; echo $?" for name in (".local", ".local/share", ".config", "keys", "notes"))
    assert step.bash(moves, listed, cwd=account).stdout.split() == [*"11110"]
    assert readable(step, files[1:], Mount(account / ".ssh", False)) == [".ssh/id", "skills/default/mine"]


def test_the_whole_disk_or_a_missing_path_can_be_listed(step, tmp_path_factory):
    [token], [other] = write(step.settings.home, "token"), write(tmp_path_factory.mktemp("other"), "a")
    listed = [Mount(path, True) for path in (Path("/"), tmp_path_factory.getbasetemp(), other.with_name("absent"))]
    assert readable(step, [token, other], *listed) == ["a"]
    assert step.notes == [f"{listed[2].path} is not on this worker, so the sandbox does not have it."]


def test_of_the_accounts_home_only_toolchains_and_the_program_are_shown(step, account, monkeypatch):
    says = '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/{}"\n'.format
    write(account, ".manager/shims/managed", text=says("../versions/1/data"))
    write(account, ".cloud/bin/cloud", text=says("../lib/data"))
    write(account, ".local/share/tools/one/bin/linked", text=says("../lib/data"))
    write(account, "project/start", text='#!/bin/sh\ncat "$@"\n')
    shown = ".manager/versions/1/data", ".cloud/lib/data", ".local/share/tools/one/lib/data", "certificates/ca.pem"
    hidden = write(account, ".cloud/login", ".local/share/unknown/login", "project/.env", "notes", ".ssh/tool.py")
    *_, certificates, script = write(account, *shown, "project/main.py")
    (account / ".local/bin").mkdir()
    (account / ".local/bin/linked").symlink_to("../share/tools/one/bin/linked")
    (account / "current").symlink_to(".cloud")
    folders = [account / name for name in (".manager/shims", "current/bin", ".local/bin", "")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates))
    assert step.bash('managed; cloud; linked; cat "$SSL_CERT_FILE"').stdout.split() == list(shown)
    assert readable(step, hidden, env={"PATH": f"{account}/project:/usr/bin:/bin"}) == []

    async def start():
        async with step.confinement() as confinement:
            return await run_in(confinement, [str(path) for path in (account / "project/start", script, *hidden)])

    assert uvloop.run(start()).stdout == "project/main.py\n"
    assert sum("The sandbox hides" in note for note in step.notes) == len(hidden)
    listing = Step(step.settings.home, sandbox_paths=(account / "project",))
    assert readable(listing, hidden) == ["project/.env"]


def test_a_socket_in_a_folder_that_is_shown_cannot_be_reached_unless_it_is_listed(step, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("s")
    (folder / "run").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    paths = folder / "a", folder / "run/b"
    connect = f"{sys.executable} -Sc 'import socket as s, sys; print(s.socket(s.AF_UNIX).connect_ex(sys.argv[1]) == 0)'"
    script = "; ".join(f"{connect} {path}" for path in paths)
    with socket.socket(socket.AF_UNIX) as first, socket.socket(socket.AF_UNIX) as second:
        for server, path in zip((first, second), paths, strict=True):
            server.bind(str(path))
            server.listen()
        assert step.bash(script).stdout.split() == ["False", "False"]
        assert step.bash(script, Mount(paths[1], True)).stdout.split() == ["False", "True"]
        # What the kernel lists is a name, and something else may have that name by now.
        paths[1].unlink()
        assert readable(step, write(folder, "run/b")) == ["run/b"]


def test_no_link_that_a_step_made_is_followed(step, tmp_path):
    [private] = write(tmp_path, "private/code.py")
    checkout, listed = (file.parent for file in write(tmp_path, "home/spaces/one/a", "listed/a"))
    for folder, others in ((checkout, ()), (listed, [Mount(listed, True)])):
        (folder / "link").symlink_to(private.parent)
        with pytest.raises(StepError, match="is a link in a folder that a step can write"):
            step.bash(":", Mount(folder / "link", False), *others)

    async def attempt():
        async with step.confinement(Mount(checkout, True)) as confinement:
            assert (await run_in(confinement, ["cat", f"{checkout}/link/code.py"])).stdout == ""
            launch = await confinement.program(["cat", f"{checkout}/code.py"], {})
            checkout.rename(tmp_path / "away")
            checkout.symlink_to(os.path.relpath(private.parent, checkout.parent))
            await run_captured(launch.command, env={}, cwd="/", sandbox=launch.sandbox)

    with pytest.raises(StepError, match="was replaced while"):
        uvloop.run(attempt())


def test_a_named_home_lasts_for_its_run_and_tmp_for_the_attempt(step, tmp_path):
    async def attempt(step, name, **options):
        async with step.confinement(home_name=name, **options) as confinement:
            await run_in(confinement, ["sh", "-c", 'echo >> ~/count; echo >> "${TMPDIR:-$HOME}/times"'])
            done = await run_in(confinement, ["sh", "-c", 'wc -l < ~/count; wc -l < "$TMPDIR/times"; echo "$HOME"'])
            assert done.stdout.split()[-1] == str(await confinement.home())
            return done.stdout.split()[:-1]

    tries = [(step, "a/../b"), (step, "a/../b"), (step, "a_.._b"), (Step(step.settings.home, "run-2"), "a/../b")]
    assert [uvloop.run(attempt(*one)) for one in tries] == [["1", "1"], ["2", "1"], ["1", "1"], ["1", "1"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path))
        assert uvloop.run(attempt(step, "a/../b", confined=False))[0] == "3"
    [kept] = write(tmp_path, "kept/a")
    kept.parent.chmod(0o500)
    step.bash(f"mkdir -p ~/go/a/b; ln -s {kept.parent} ~/go/link; chmod 0 ~/go/a; chmod 500 ~/go ~", home_name="go")
    remove_tree(homes := step.settings.homes_directory("run-1"))
    assert not homes.exists() and kept.exists() and kept.parent.stat().st_mode & 0o777 == 0o500


@pytest.mark.parametrize("lacking", ["nothing", "memfd_create"])
def test_values_reach_the_program_alone(step, lacking, monkeypatch):
    monkeypatch.delattr(os, lacking, raising=False)

    async def look():
        async with step.confinement() as confinement:
            launch = await confinement.program(["sh", "-c", 'echo "$KEY"; read _'], {"KEY": "hush", "LD_PRELOAD": "x"})
            with confinement.log_file() as log:
                options = {"env": launch.environment, "cwd": "/", "stderr": log, "sandbox": launch.sandbox}
                async with open_process(launch.command, **options) as opened:
                    assert await opened.stdout.readline() == b"hush\n"
                    outer = psutil.Process(opened.process._session)
                    assert "hush" not in str((outer.cmdline(), outer.environ(), outer.children()[0].cmdline()))
                log.seek(0)
                assert log.read().count("LD_PRELOAD") == 1

    uvloop.run(look())


def test_a_signal_an_exit_code_and_a_failure_to_start_are_told_apart(step, tmp_path):
    assert [step.bash(text).code for text in ("exit 137", "kill -9 $$", "exit 1", "yes | head -1")] == [137, -9, 1, 0]
    assert step.bash("echo out > /dev/stdout; echo err > /dev/stderr")[1:] == ("out\n", "err\n")
    assert step.bash("yes | head -1").stderr == ""

    async def failures():
        async with step.confinement() as confinement:
            sandbox = (await confinement.program(["true"], {})).sandbox
            broken = replace(sandbox, mounts=("--bind", str(tmp_path / "absent"), "/a", *sandbox.mounts))
            for command, cwd, within, said in (
                ("absent", "/", sandbox, "cannot start absent: No such file"),
                ("true", tmp_path / "absent", sandbox, "cannot start true in .*absent: No such file"),
                ("true", "/", broken, "its sandbox could not be made: bwrap: .*absent"),
                ("true", "/", replace(sandbox, bubblewrap="/absent"), "its sandbox could not be made: /absent"),
            ):
                with pytest.raises(StepError, match=said):
                    await run_captured([command], env={}, cwd=cwd, sandbox=within)
                with pytest.raises(StepError, match=said), confinement.log_file() as log:
                    async with open_process([command], env={}, cwd=cwd, stderr=log, sandbox=within):
                        pass

    uvloop.run(failures())
    wait_for(lambda: not any(thread.name.startswith("sandbox-") for thread in threading.enumerate()))
    before = psutil.Process().num_fds()
    uvloop.run(failures())
    wait_for(lambda: psutil.Process().num_fds() <= before)


def daemon(mark):
    return f"setsid bash -c \"trap '' TERM; exec -a {mark} sleep 300\" >/dev/null 2>&1 &"


def test_a_cancel_gives_sigterm_first_and_leaves_nothing(step):
    mark, said = uuid.uuid4().hex, []

    async def cancel():
        async with step.confinement() as confinement:
            script = f"{daemon(mark)} trap 'sleep 0.1; echo tidied; exit' TERM; echo begun; sleep 300 & wait"
            launch = await confinement.program(["bash", "-c", script], {})
            options = {"env": {}, "cwd": "/", "on_output": lambda _, data: said.append(data), "sandbox": launch.sandbox}
            task = asyncio.create_task(run_process(launch.command, **options))
            await asyncio.to_thread(wait_for, lambda: said and running(mark))
            task.cancel()
            await asyncio.wait([task])

    uvloop.run(cancel())
    assert said == [b"begun\n", b"tidied\n"] and not running(mark)
    started = f"until grep -qs ^{mark} /proc/*/cmdline; do sleep 0.01; done"
    assert step.bash(f"{daemon(mark)} {started}").code == 0 and not running(mark)


def test_a_sandbox_outlives_the_thread_that_started_it_and_keeps_passed_descriptors(step):
    async def talk(ours, theirs):
        async with step.confinement() as confinement:
            script = "import os, sys; os.write(fd := int(sys.argv[1]), os.read(fd, 9).upper()); os.read(fd, 9)"
            launch = await confinement.program([sys.executable, "-Sc", script, str(theirs.fileno())], {})
            made = []

            def start():
                options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "pass_fds": [theirs.fileno()]}
                made.append(Process(launch.command, env={}, cwd="/", sandbox=launch.sandbox, **options))
                asyncio.run(made[0].started())

            (thread := threading.Thread(target=start)).start()
            thread.join()
            ours.send(b"here")
            assert ours.recv(9) == b"HERE" and made[0].is_alive
            made[0].kill()
            assert not made[0].is_alive and await made[0].exited() == -signal.SIGKILL

    ours, theirs = socket.socketpair()
    with ours, theirs:
        uvloop.run(talk(ours, theirs))


def test_nothing_outlives_a_worker_that_is_killed_with_its_watchdog(step):
    mark = uuid.uuid4().hex
    code = "import sys, pathlib, support.confining as c; c.Step(pathlib.Path(sys.argv[1])).bash(sys.argv[2])"
    command = [sys.executable, "-c", code, step.settings.home, f"{daemon(mark)} sleep 300"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1]) as worker:
        try:
            wait_for(lambda: running(mark), 60)
            [watchdog] = [one for one in psutil.Process(worker.pid).children() if "-m" in one.cmdline()]
            watchdog.kill()
        finally:
            worker.kill()
    wait_for(lambda: not running(mark), 5)
