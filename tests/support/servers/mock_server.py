"""A stand-in HTTP server on loopback, which records what it is sent."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs


@dataclass
class Received:
    method: str
    target: str
    headers: Message
    body: bytes
    client_port: int

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return parse_qs(self.target.partition("?")[2], keep_blank_values=True)

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = b""
    """Bytes and text go as they are, an iterator of them piece by piece as it yields, and anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)


HANG_UP = Reply()
"""Closes the connection without an answer; or in the middle of one, if its iterator yields this."""


class MockServer:
    """A context manager. `answer` is a `Reply`, or a function from a `Received` to one, and may be set at any time."""

    def __init__(self, answer=None, *, keeps_bodies=True):
        """Without `keeps_bodies`, a request's `body` is the SHA-256 of what came, which may be of any size."""
        self.keeps_bodies = keeps_bodies
        self.answer = answer or Reply({})
        self.requests = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def respond(self):
        mock = self.server.mock
        request = Received(self.command, self.path, self.headers, self._content(), self.client_address[1])
        mock.requests.append(request)
        reply = mock.answer(request) if callable(mock.answer) else mock.answer
        if reply is HANG_UP:
            self.close_connection = True
            return
        if isinstance(reply.body, Iterator):
            self._send_pieces(reply)
            return
        body, kind = reply.body, "text/plain"
        if not isinstance(body, str | bytes):
            body, kind = json.dumps(body), "application/json"
        data = _bytes(body)
        self._send_head(reply, {"Content-Type": kind, "Content-Length": len(data)})
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = respond

    def _content(self):
        if not self.server.mock.keeps_bodies:
            digest, left = hashlib.sha256(), int(self.headers.get("Content-Length", 0))
            while piece := self.rfile.read(min(left, 2**20)):
                digest.update(piece)
                left -= len(piece)
            return digest.digest()
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline() or b"0", 16):
            content += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return content

    def _send_head(self, reply, usual):
        self.send_response(reply.status)
        for name, value in {**usual, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_pieces(self, reply):
        self._send_head(reply, {"Content-Type": "text/plain", "Transfer-Encoding": "chunked"})
        for piece in reply.body:
            if piece is HANG_UP:
                self.close_connection = True
                return
            if data := _bytes(piece):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _bytes(body):
    return body.encode() if isinstance(body, str) else body
