"""examples/sync-orders.yaml, killed in each of its steps. One kill serves all, each in a workspace of its own."""

import socket
import threading
from contextlib import ExitStack

import psycopg

from support.manual import ROOT
from support.servers.mailpit import Mailpit
from support.servers.mock_server import MockServer
from support.shop import PAGE, Shop
from support.stack import ok
from support.waiting import wait_for
from support.workspaces import new_workspace

EXAMPLE = (ROOT / "examples/sync-orders.yaml").read_text()
MAIN = "        def main(orders):\n"


def test_a_crash_at_any_step_loses_and_doubles_no_row(cluster, tmp_path):
    killed, in_script = threading.Event(), tmp_path / "in-script"

    def begin(name, text=EXAMPLE, prepare=lambda shop: shop.page):
        shop = Shop(new_workspace(cluster), mailpit, name)
        shop.input = {"api": held.enter_context(MockServer(prepare(shop))).url}
        ok(shop.stack.api.post("/templates?publish=true", content=text))
        shop.run = shop.stack.start("sync-orders", shop.input)
        return shop

    def stall_on_second_page(shop):
        def answer(request):
            if request.query["after"] == [str(PAGE)]:
                shop.is_stalled = True
                killed.wait(120)
            return shop.page(request)

        shop.is_stalled = False
        return answer

    def stall_on_last_row(shop):
        blocker = held.enter_context(psycopg.connect(shop.database))
        blocker.execute("CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12, 2), day date)")
        blocker.commit()
        blocker.execute("INSERT INTO orders VALUES (%s)", [shop.count])
        shop.blocker = blocker
        return shop.page

    def stall_on_greeting(shop):
        shop.silent = held.enter_context(socket.create_server(("127.0.0.1", 0)))
        shop.silent.settimeout(120)
        shop.send_mail_to(shop.silent.getsockname()[1])
        return shop.page

    with Mailpit() as mailpit, ExitStack() as held:
        once = f"import os, time; os.path.exists('{in_script}') or (os.mkdir('{in_script}'), time.sleep(120))"
        shops = fetching, _, loading, mailing, ending = [
            begin("fetch", prepare=stall_on_second_page),
            begin("tidy", EXAMPLE.replace(MAIN, f"{MAIN}            {once}\n")),
            begin("load", prepare=stall_on_last_row),
            begin("mail", prepare=stall_on_greeting),
            begin("end", f"{EXAMPLE}  - {{id: hold, bodyKey: human.gate}}\n"),
        ]
        held.enter_context(mailing.silent.accept()[0])
        [gate] = ending.stack.gates(ending.run)
        blocked = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        wait_for(lambda: fetching.is_stalled and in_script.exists() and loading.blocker.execute(blocked).fetchone())
        cluster.kill(*cluster.workers)
        killed.set()
        loading.blocker.rollback()
        assert [shop.stack.items("/store") for shop in shops] == [[]] * len(shops)
        ok(ending.stack.decide(gate))
        cluster.revive(*cluster.workers)

        assert "outcome unknown" in mailing.stack.ended(mailing.run, "failed")["error"]
        assert (mailing.stack.retry(mailing.run).status_code, mailing.stack.items("/store")) == (409, [])
        mailing.send_mail_to(mailpit.port)
        mailing.run = ok(mailing.stack.retry(mailing.run, allow=["mail"]))
        for shop in shops:
            shop.stack.ended(shop.run)
            shop.count += 3
            run = shop.stack.start("sync-orders", shop.input)
            if shop is ending:
                ok(shop.stack.decide(shop.stack.gates(run)[0]))
            shop.stack.ended(run)
            assert shop.loaded == shop.mailed == shop.expected, shop.address
