"""One delivery at a time: signed as Stripe signs, answered by a step, and with files."""

import hmac
import json
import os
import time
from itertools import count

import httpx2

from . import Figure, milliseconds

_KEY = "whsec_benchmark"


def measure(stack, scaled):
    stack.up().api.put("/secrets/SIGNING", json={"value": _KEY}).raise_for_status()
    ids = count()

    def address(trigger, *steps):
        template = stack.publish(*steps, triggers=[{"type": "webhook", **trigger}])
        return stack.items("/triggers", templateId=template)[0]["url"]

    def answer(value):
        return {"id": "answer", "bodyKey": "webhook.respond", "with": {"json": value}}

    echo = address({"auth": "stripe", "secret": "SIGNING"}, answer("{{ payload.text }}"))
    adding_up = {"script": "cat .uploads/*/* | wc -c", "parse": "json"}
    counter = {"id": "count", "bodyKey": "pipeline.bashScript", "with": adding_up, "outputKey": "size"}
    files = address({"auth": "none"}, counter, answer("{{ size }}"))

    with httpx2.Client(trust_env=False, timeout=120) as sender:

        def signed(url, kilobytes):
            body, now = json.dumps({"id": f"evt_{next(ids)}", "text": "x" * 1000 * kilobytes}), int(time.time())
            signature = hmac.digest(_KEY.encode(), f"{now}.{body}".encode(), "sha256").hex()
            headers = {"Stripe-Signature": f"t={now},v1={signature}"}
            return sender.post(url, content=body, headers=headers).raise_for_status()

        def answered(kilobytes):
            assert len(signed(f"{echo}/sync", kilobytes).json()) == 1000 * kilobytes

        def counted(number, content):
            parts = [("file", ("data.bin", content))] * number
            assert sender.post(f"{files}/sync", files=parts).json() == number * len(content)

        sizes = (1, scaled(10_000))
        times = [milliseconds(lambda size=size: answered(size)) for size in sizes]
        yield Figure("A signed delivery, answered by `webhook.respond`", times, "ms", None, sizes, "KB each way")
        times = [milliseconds(lambda size=size: signed(echo, size)) for size in sizes]
        yield Figure("The same, only acknowledged", times, "ms", None, sizes, "KB")
        sizes = (1, scaled(20_000))
        times = [milliseconds(lambda data=data: counted(1, data)) for data in (os.urandom(1000 * n) for n in sizes)]
        yield Figure("A file, counted by a script and answered", times, "ms", None, sizes, "KB")
        sizes = (1, min(100, scaled(100)))
        times = [milliseconds(lambda number=number: counted(number, b"x" * 1000)) for number in sizes]
        yield Figure("Files of 1 KB, likewise", times, "ms", None, sizes, "files")
