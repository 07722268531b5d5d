import json
import os
import signal
import socket
import urllib.request

import pytest

from stepwell.cli.stack.temporal import EmbeddedTemporal
from stepwell.engine.errors import Conflict
from support.steps import gate, script
from support.waiting import wait_for


def healthy(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/healthz") as response:
        return response.status == 200


def test_commands_share_a_temporary_stack_that_lasts_until_the_last_one_ends(home):
    first, second = (home.start("run", home.write(name, home.held(name))) for name in ("a", "b"))
    wait_for(lambda: home.starts("a") and home.starts("b"))
    stack = home.stack.addresses
    assert stack["temporary"]
    assert home.temporal_servers() == [stack["temporalPid"]]
    assert "stepwell up" in home("run", home.folder / "a.json", "--detach", status=2).err

    home.free("a")
    first.ends()
    assert home.stack.addresses == stack
    home.free("b")
    second.ends()
    assert home.processes() == []


def test_a_temporary_stack_stops_when_its_users_vanish_and_a_decision_waits_for_the_next(home):
    run = home.start("run", home.write("p", gate(), script("after", "echo went on"))).says("stepwell approve")
    run.process.kill()
    wait_for(lambda: not home.processes())

    assert "takes effect once one runs" in home("approve").err
    assert home.processes() == []
    home.up()
    assert home("runs", "logs", run.run_id, "after", "--follow").out == "went on\n"


def test_a_temporary_stack_gives_way_to_up_and_the_run_goes_on(home):
    run = home.start("run", home.write("p", gate()), "--json").says("stepwell approve")
    up = home.up()
    assert (home.stack.addresses["pid"], home.stack.addresses["temporary"]) == (up.process.pid, False)
    home("approve", run.run_id)
    assert run.ends().json["status"] == "completed"
    assert home.temporal_servers() == [home.stack.addresses["temporalPid"]]


def test_ctrl_c_while_the_stack_starts_leaves_no_process(home):
    run = home.start("run", home.write("p", script("a", "true")))
    wait_for((home.path / "temporal/server.log").exists)
    run.ctrl_c()
    run.ends(130)
    assert home.processes() == []


def test_a_second_up_prints_the_addresses_of_the_first(live):
    stack = live.stack.addresses
    assert stack["url"] in live("up").out
    assert live.stack.addresses == stack


def test_a_port_that_is_taken_is_refused(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert port in home("up", "--port", port, status=2).err
    assert home.processes() == []


def test_a_second_home_runs_beside_the_first_and_drains_on_ctrl_c(live, home):
    up = home.up()
    assert healthy(home.stack.addresses["url"])
    assert healthy(live.stack.addresses["url"])
    assert home.stack.addresses["temporalAddress"] != live.stack.addresses["temporalAddress"]
    run_id = home("run", home.write("p", home.held(idempotent=False)), "--detach").out.strip()
    wait_for(home.starts)
    live("runs", "show", run_id, status=2)

    up.ctrl_c()
    up.says("Waiting up to 5 s for 1 running step")
    home.free()
    up.ends()
    assert home.processes() == []
    assert not (home.path / "stack.json").exists()

    home.up()
    home("runs", "logs", run_id, "--follow")
    assert home("runs", "show", run_id, "--json").json["status"] == "completed"
    assert home.starts() == 1


def test_a_second_signal_interrupts_running_steps(home):
    up = home.up()
    home("run", home.write("p", home.held(idempotent=False)), "--detach")
    wait_for(home.starts)
    up.process.terminate()
    up.says("Waiting up to 60 s")
    up.process.terminate()
    up.ends()
    assert home.processes() == []


def test_a_followed_run_survives_kill_9_of_the_stack_and_then_of_temporal(home):
    up = home.up()
    before = home.stack.addresses
    run = home.start("run", home.write("p", script("first", "echo 1"), gate()), "--json")
    run.says("stepwell approve")

    up.process.kill()
    run.says("Lost the connection")
    assert home.temporal_servers() == [before["temporalPid"]]
    home.up()
    after = home.stack.addresses
    assert home.temporal_servers() == [after["temporalPid"]] != [before["temporalPid"]]
    assert after["temporalAddress"] == before["temporalAddress"]

    os.kill(after["temporalPid"], signal.SIGKILL)
    wait_for(lambda: home.stack.addresses["temporalPid"] != after["temporalPid"])
    home("approve", run.run_id)
    assert run.ends().json["status"] == "completed"
    assert run.err.count("✓ first") == 1


def test_with_an_external_temporal_a_home_may_have_several_ups(live, home):
    external = {"TEMPORAL_ADDRESS": live.stack.addresses["temporalAddress"], "STEPWELL_TASK_QUEUE": "several-ups"}
    first = home.up(**external)
    second = home.start("up", "--port", "0", "--json", **external).says("\n")
    assert home.temporal_servers() == []
    assert home.stack.addresses["pid"] == first.process.pid

    first.process.terminate()
    first.ends()
    wait_for(lambda: (home.path / "stack.json").exists())
    assert home.stack.addresses == json.loads(second.out)
    assert home("run", home.write("p", script("a", "echo hi")), **external).out == "a: hi\n"


def test_a_stack_that_cannot_start_says_why(home):
    programs = home.folder / "bin"
    programs.mkdir()
    (programs / "temporal").write_text("#!/bin/sh\necho this build is broken\nexit 1\n")
    (programs / "temporal").chmod(0o755)
    run = home("run", home.write("p", script("a", "true")), PATH=f"{programs}:{os.environ['PATH']}", status=1)
    assert "this build is broken" in run.err
    assert home.processes() == []


def test_a_first_start_cut_short_does_not_spoil_the_home_and_a_home_has_one_server(tmp_path, home):
    temporal = EmbeddedTemporal(tmp_path, ui=False)
    try:
        temporal.start()
        wait_for((tmp_path / "temporal/temporal.db").exists)
        temporal.stop()
        temporal.start()
        temporal.wait_ready()
        with pytest.raises(Conflict):
            EmbeddedTemporal(tmp_path).start()
        assert temporal.alive
    finally:
        temporal.stop()
