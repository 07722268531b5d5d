"""Large bodies take turns, and nobody who is slow or unknown is in the way."""

import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from urllib.parse import urlsplit

import pytest
from starlette.exceptions import HTTPException

from stepwell.api.bodies import Bodies
from stepwell.engine.limits import MB
from support.stack import ok
from support.steps import gate
from support.triggers import Triggered
from support.waiting import wait_for


async def sent(size, then=None):
    for at in range(0, size, MB):
        yield b"x" * min(MB, size - at)
    if then:
        await then()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def test_large_bodies_take_turns_by_sender_and_smaller_ones_pass(tmp_path):
    async def main():
        bodies, order = Bodies(tmp_path), []

        async def handle(sender, size):
            async with AsyncExitStack() as held:
                assert await bodies.read(sent(size), sender, held) == b"x" * size
                order.append(sender)

        async def queued(sender, count):
            task = asyncio.create_task(handle(sender, 13 * MB))
            await until(lambda: bodies._sizes.total() == count * 13 * MB and not bodies._unfinished)
            return task

        async with AsyncExitStack() as first:
            await bodies.read(sent(13 * MB), "first", first)
            tasks = [await queued(sender, count) for count, sender in enumerate("aaab", 2)]
            await handle("small", 100)
            await handle("middling", MB)
            assert order == ["small", "middling"]
        await asyncio.gather(*tasks)
        assert order[2:].index("b") < 3
        assert not bodies._sizes and not list(tmp_path.iterdir())

    asyncio.run(main())


def test_when_there_is_no_room_a_stalled_sender_goes_first_and_then_the_newcomer(tmp_path):
    async def main():
        bodies, stalls = Bodies(tmp_path, capacity=10 * MB), asyncio.Event()

        async def stall():
            stalls.set()
            await asyncio.Future()

        async def refused(reading):
            with pytest.raises(HTTPException) as error:
                await reading
            assert (error.value.status_code, error.value.headers) == (503, {"Retry-After": "5"})

        async with AsyncExitStack() as held:
            slow = asyncio.create_task(bodies.read(sent(4 * MB, stall), "a", held))
            await stalls.wait()
            assert len(await bodies.read(sent(4 * MB), "a", held)) == 4 * MB
            await refused(slow)
            await refused(bodies.read(sent(2 * MB), "a", held))
            assert len(await bodies.read(sent(5 * MB), "b", held)) == 5 * MB
            await refused(bodies.read(sent(2 * MB), "c", held))
            await refused(Bodies(tmp_path / "gone").read(sent(MB), "a", held))

    asyncio.run(main())


def test_webhooks_all_arrive_beside_senders_that_stall_wait_or_have_no_token(stack):
    hook, address = Triggered(stack, {"type": "webhook"}), urlsplit(stack.url)
    padding = b" " * 24 * MB
    with ExitStack() as opened, ThreadPoolExecutor(5) as pool:

        def begin(path, header, body=b""):
            connection = opened.enter_context(socket.create_connection((address.hostname, address.port), 20))
            connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode() + body)
            return connection

        length = f"Content-Length: {len(padding)}"
        begin(f"/webhooks/{hook.token}", length, padding[: 2 * MB])
        begin(f"/webhooks/{hook.token}", "Transfer-Encoding: chunked", b"1800000\r\n" + padding[: 2 * MB])
        unread = {"/webhooks/x": 404, "/piece-callbacks/x": 404, "/api/workspaces/default/events": 401}
        for path, status in (unread | {"/api/session": 413}).items():
            assert int(begin(path, length).recv(100).split()[1]) == status, path

        gated = stack.publish(gate(), inputs=[{"key": "n", "type": "json"}])
        body = b'{"input": {"n": 1.5}}' + padding
        waiting = pool.submit(stack.api.post, f"/templates/{gated}/runs?wait=100", content=body)
        (asked,) = stack.gates(wait_for(lambda: stack.items("/runs", templateId=gated))[0])
        bodies = [json.dumps({"n": n, "text": "x" * 2 * MB}).encode() for n in range(4)]
        receipts = [ok(answer) for answer in pool.map(hook.post, bodies, timeout=25)]
        assert len({receipt["runId"] for receipt in receipts}) == 4
        ok(stack.decide(asked))
        run = ok(waiting.result())
        assert run["status"] == "completed" and run == stack.get(run)
