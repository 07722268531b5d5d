"""A sandbox's network: its own with the proxy, or the host's less Temporal. Every server is the test's, on loopback."""

import asyncio
import base64
import json
import os
import socket
import socketserver
import sys
import threading
import uuid
from contextlib import ExitStack, contextmanager
from itertools import takewhile

import pytest
import uvloop
from platformdirs import user_cache_path

from stepwell.activities.processes import ports
from stepwell.activities.processes.sandbox import Sandboxes
from stepwell.engine.errors import StepError
from support.confining import Step, run_in

PRELUDE = """
import json, os, socket, sys
def ask(text, port=None):
    port = port or int(os.environ["HTTPS_PROXY"].rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(text.encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read().decode()
def works(attempt):
    try:
        attempt()
    except OSError:
        return False
    return True
def reaches(port):
    return works(lambda: socket.create_connection(("127.0.0.1", port)))
"""


@contextmanager
def server(answer, host="127.0.0.1"):
    """Gives its port, and what each connection sent."""
    received = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            answer(self.rfile, self.wfile, received)

    with socketserver.ThreadingTCPServer((host, 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        try:
            yield listening.server_address[1], received
        finally:
            listening.shutdown()


def echo(given, back, received):
    received.append(data := given.read())
    back.write(data.upper())


def head_of(given):
    return b"".join(takewhile(bytes.strip, given)).decode()


def web(given, back, received):
    """Answers after the head and a body of four bytes, and then takes whatever else comes."""
    received.append(head_of(given) + given.read(4).decode())
    back.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    back._sock.shutdown(socket.SHUT_WR)
    received.append(given.read().decode())


def tunnel(port, host="127.0.0.1", then="hello"):
    return f"CONNECT {host}:{port} HTTP/1.1\r\nHost: any\r\n\r\n{then}"


def post(url):
    return f"POST {url} HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: own\r\nContent-Length: 4\r\n\r\nbody"


def evaluate(step, expression, **options):
    async def once():
        async with step.confinement(**options) as confinement:
            return await run_in(confinement, [sys.executable, "-Sc", f"{PRELUDE}print(json.dumps({expression}))"])

    done = uvloop.run(once())
    assert done.code == 0, done.stderr
    return json.loads(done.stdout)


def asked(step, *requests, **options):
    return evaluate(step, f"[ask(text) for text in {requests!r}]", **options)


@pytest.fixture(autouse=True)
def no_proxy_of_the_machines(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def step(tmp_path):
    return Step(tmp_path / "home")


def test_the_proxy_leads_to_listed_hosts_and_logs_the_rest_once(step):
    with server(echo) as (listed, _), server(web) as (site, seen), server(echo) as (other, strays):
        hosts = [f"LocalHost:{listed}", f"127.0.0.1:{site}"]
        requests = tunnel(listed, "localhost"), post(f"http://127.0.0.1:{site}/a?b") + post("http://second.test/")
        refused = tunnel(other), tunnel(other), post(f"http://127.0.0.1:{other}/"), post("/a"), "nonsense\r\n\r\n"
        joined, answer, *refusals = asked(step, *requests, *refused, allow_hosts=hosts)
        assert evaluate(step, f"[ask('direct', {listed}), reaches({other})]", allow_hosts=hosts) == ["DIRECT", False]
    assert joined.endswith("established\r\n\r\nHELLO") and answer.endswith("\r\n\r\nok") and strays == []
    assert seen == [
        f"POST /a?b HTTP/1.1\r\nHost: 127.0.0.1:{site}\r\nContent-Length: 4\r\nConnection: close\r\nbody",
        "",
    ]
    assert [text.split()[1] for text in refusals] == ["403", "403", "403", "400", "400"]
    assert len(step.notes) == 2 and f'`allowHosts`, as in [defaults, "127.0.0.1:{other}"]' in step.notes[0]
    assert step.notes[0] in refusals[0]


def test_the_log_of_refusals_is_bounded(step):
    answers = asked(step, *(tunnel(443, f"host{number}.test") for number in range(40)), allow_hosts=[])
    assert all(" 403 " in answer for answer in answers)
    assert len(step.notes) == 21 and step.notes[-1] == "Further hosts that fail are not logged."


def test_no_list_leads_to_temporal_and_no_wildcard_to_this_machine(tmp_path):
    with server(echo) as (temporal, reached), server(echo) as (local, strays):
        step = Step(tmp_path / "home", temporal_address=f"127.0.0.1:{temporal}")
        hosts = ["*:*", f"localhost:{temporal}"]
        answers = asked(step, tunnel(temporal, "localhost"), tunnel(local, "localhost"), allow_hosts=hosts)
        assert evaluate(step, f"ask('', {temporal})", allow_hosts=hosts) == ""
    assert "port of Temporal's" in answers[0] and "no wildcard" in answers[1] and reached == strays == []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        assert "could not reach" in asked(step, tunnel(port), allow_hosts=[f"127.0.0.1:{port}"])[0]
    with pytest.raises(StepError, match=r"allowHosts: .*Write a\.test"):
        asked(step, allow_hosts=["a.test/path"])


def test_the_workers_own_proxy_is_used_and_its_password_stays_outside(step, monkeypatch):
    def upstream(given, back, received):
        if not given.peek(1).startswith(b"C"):
            return web(given, back, received)
        received.append(head := head_of(given))
        back.write(b"HTTP/1.0 407 No\r\n\r\n" if "127.0.0.3" in head else b"HTTP/1.0 200 OK\r\n\r\n")
        return echo(given, back, [])

    with server(upstream) as (port, seen), server(echo, "127.0.0.4") as (direct, _):
        for name in ("HTTPS_PROXY", "http_proxy"):
            monkeypatch.setenv(name, f"http://me:hush%21@127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.4")
        places = (port, "127.0.0.2"), (port, "127.0.0.3"), (direct, "127.0.0.4"), (port, "127.0.0.5")
        hosts, requests = [f"{host}:{port}" for port, host in places[:3]], [tunnel(*place) for place in places]
        plain = post(f"http://127.0.0.2:{port}/a") + post("http://second.test/")
        answers = asked(step, *requests, plain, allow_hosts=hosts)
        assert "hush" not in str(evaluate(step, "dict(os.environ)"))
    assert answers[0].endswith("HELLO") and "gave status 407" in answers[1] and answers[4].endswith("ok")
    assert answers[2].endswith("HELLO") and " 403 " in answers[3]
    firsts = [f"CONNECT 127.0.0.2:{port}", f"CONNECT 127.0.0.3:{port}", f"POST http://127.0.0.2:{port}/a", ""]
    assert [text.partition(" HTTP")[0] for text in seen] == firsts
    assert all(f"Basic {base64.b64encode(b'me:hush!').decode()}" in text for text in seen[:3])


@pytest.mark.parametrize("options", [{}, {"confined": False}])
def test_programs_reach_what_the_worker_serves_also_side_by_side(step, options):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())

    async def run():
        async with step.confinement(**options) as confinement:
            port = (await confinement.serve(shout)).removeprefix("http://127.0.0.1:")
            command = [sys.executable, "-Sc", f"{PRELUDE}print(len(ask('a' * 3_000_000, {port}).strip('a')))"]
            return await asyncio.gather(*(run_in(confinement, command) for _ in range(3)))

    assert [done.stdout for done in uvloop.run(run())] == ["3000000\n"] * 3


def test_an_open_network_has_all_but_temporals_ports_and_abstract_sockets(tmp_path, monkeypatch):
    name = f"\0{uuid.uuid4().hex}"
    with ExitStack() as stack:
        temporal, named, database, bus, other = (stack.enter_context(server(echo))[0] for _ in range(5))
        (abstract := stack.enter_context(socket.socket(socket.AF_UNIX))).bind(name)
        abstract.listen()
        monkeypatch.setenv("XDG_CACHE_HOME", str(user_cache_path()))
        monkeypatch.setenv("HOME", str(tmp_path))
        addresses = {"database_url": f"postgresql://me@127.0.0.1:{database}/a", "bus_url": f"redis://127.0.0.1:{bus}"}
        step = Step(tmp_path / "home", temporal_address=f"127.0.0.1:{temporal}", closed_ports=(named,), **addresses)
        tries = f"""[*map(reaches, {[other, temporal, named, database, bus]}), *map(works, [
            lambda: socket.socket(socket.AF_UNIX).connect({name!r}),
            lambda: socket.socket(proto=262),
            lambda: socket.socket().sendto(b"", socket.MSG_FASTOPEN, ("127.0.0.1", {other})),
            socket.socketpair,
            lambda: socket.socket(socket.AF_UNIX),
        ])]"""
        has_scopes = ports.landlock_abi() >= 6
        assert evaluate(step, tries, open_network=True) == [True, *[False] * 7, True, has_scopes]
        socket.create_connection(("127.0.0.1", temporal)).close()

        monkeypatch.setattr(ports, "landlock_abi", lambda: 4)
        assert evaluate(step, tries, open_network=True) == [True, *[False] * 7, True, False]
        monkeypatch.setattr(ports, "landlock_abi", lambda: 3)
        with pytest.raises(StepError, match=r"Linux 6\.7.*stepwell sandbox off"):
            evaluate(step, "1", open_network=True)
        assert evaluate(step, "1") == 1
    assert {*range(7233, 7240), 7243, 8233, temporal + 1000} <= set(step.service(Sandboxes).temporal_ports())
    with_password = Step(tmp_path / "home", database_url=f"postgresql://me:hush@127.0.0.1:{database}/a")
    assert database not in ports.closed_ports(with_password.settings)
