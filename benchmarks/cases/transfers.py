"""What it costs to move a file by HTTP, to read a page, and to send a message."""

import itertools
import os
import threading

import psutil

from support.servers.mailpit import Mailpit
from support.servers.mock_server import MockServer, Reply
from support.steps import script, step

from . import Figure, milliseconds

_KB, _MB = 1024, 1024 * 1024


def measure(stack, scaled):
    process = psutil.Process(stack.up().process.pid)

    def timed(*steps):
        """The last step's milliseconds, and the megabytes by which the stack's process grew."""
        before, ended = process.memory_info().rss, threading.Event()
        seen = [before]

        def sample():
            while not ended.wait(0.02):
                seen.append(process.memory_info().rss)

        threading.Thread(target=sample, daemon=True).start()
        templates = [stack.publish(*some) for some in (steps[:-1], steps) if some]
        *setup, whole = (milliseconds(lambda one=one: stack.ended(stack.start(one)), 1) for one in templates)
        ended.set()
        return whole - sum(setup), (max(seen) - before) / _MB

    def figures(what, sizes, steps_for):
        timed(*steps_for(sizes[0]))
        times, growth = zip(*(timed(*steps_for(size)) for size in sizes), strict=True)
        yield Figure(what, times, "ms", None, sizes, "KB")
        yield Figure(f"{what}: memory", growth, "MB", None, sizes, "KB")

    def file(size):
        return script("make", f"truncate -s {size}K data.bin")

    with MockServer(keeps_bodies=False) as server, Mailpit() as mailpit:
        piece, files = os.urandom(_KB) * _KB, (1, scaled(1024) * _KB)

        def download(size):
            server.answer = lambda _: Reply(itertools.repeat(piece[: size * _KB], max(1, size // _KB)))
            return [step("get", "http.request", {"url": server.url, "saveTo": "data.bin"})]

        def upload(size):
            server.answer = Reply({})
            return [
                file(size),
                step("post", "http.request", {"url": server.url, "method": "POST", "files": {"f": "data.bin"}}),
            ]

        def page(size):
            server.answer = Reply(
                b"<meta charset=latin1>" + b"caf\xe9" * 256 * size, headers={"Content-Type": "text/html"}
            )
            return [step("get", "http.request", {"url": server.url})]

        def mail(size):
            return [
                file(size),
                step("mail", "notify.send", {"url": mailpit.mail_url, "body": "Hi", "attachments": "data.bin"}),
            ]

        def message(size):
            server.answer, text = Reply({}), f"{{{{ 'a b ' * {256 * size} }}}}"
            return [step("say", "notify.send", {"url": f"json://127.0.0.1:{server.port}", "body": text})]

        yield from figures("A download", files, download)
        yield from figures("A multipart upload", files, upload)
        yield from figures("An HTML page in Latin-1", (1, scaled(20) * _KB), page)
        yield from figures("A mail with an attachment", (1, scaled(20) * _KB), mail)
        yield from figures("A message to a webhook", (1, scaled(5) * _KB), message)
