import gzip
import json
import random
import tracemalloc
import zlib

import brotli
import pytest

from stepwell.bodies.http import request as http
from stepwell.engine.errors import StepError
from support.context import DirectContext
from support.flows import piece, run_flow
from support.servers.mock_server import MockServer, Reply
from support.servers.model_server import ModelServer, ask

try:
    from compression import zstd
except ImportError:
    from backports import zstd

PACK = {
    "gzip": gzip.compress,
    "x-gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}
COOKIES = ["a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "b=2, 3; Path=/"]
# The stand-in takes a map, and a header's name has no case.
TWO_COOKIES = {"Set-Cookie": COOKIES[0], "set-cookie": COOKIES[1]}


def packed(data, encodings, **headers):
    for name in encodings.lower().split(","):
        data = PACK.get(name.strip(), bytes)(data)
    return Reply(data, headers={"Content-Type": "application/json", "Content-Encoding": encodings, **headers})


@pytest.fixture
def fetch(tmp_path):
    def run(reply, **settings):
        with MockServer(reply) as server:
            return DirectContext(tmp_path).run(http.request, {"url": server.url, **settings})

    return run


@pytest.mark.parametrize("encodings", [*PACK, "BR", "Zstd", "gzip, br", "zstd,identity , X-GZIP,deflate", "none", ""])
def test_every_common_encoding_is_decoded(fetch, encodings):
    value = {"noise": random.Random(1).randbytes(200_000).hex(), "same": "é" * 2_000_000}
    answer = fetch(packed(json.dumps(value).encode(), encodings))
    assert answer["body"] == value
    assert answer["headers"]["content-encoding"] == encodings


@pytest.mark.parametrize("encodings", ["compress", "gzip, Compress"])
def test_an_unknown_encoding_is_named_where_there_is_a_body_to_read(fetch, encodings):
    reply = packed(b"{}", encodings)
    with pytest.raises(StepError, match="Content-Encoding 'compress'"):
        fetch(reply)
    assert fetch(reply, method="HEAD")["status"] == 200
    reply.status = 404
    with pytest.raises(StepError, match="answered 404"):
        fetch(reply)


@pytest.mark.parametrize("encoding", ["gzip", "deflate", "br", "zstd"])
def test_a_body_that_is_not_in_its_encoding_fails(fetch, encoding):
    with pytest.raises(StepError, match="cannot decompress"):
        fetch(Reply("plain words, and many of them", headers={"Content-Encoding": encoding}))


@pytest.mark.parametrize("encoding", ["br", "zstd"])
def test_a_small_answer_cannot_take_more_memory_than_the_limit(fetch, encoding):
    packer = brotli.Compressor(quality=3) if encoding == "br" else zstd.ZstdCompressor()
    add, end = (packer.process, packer.finish) if encoding == "br" else (packer.compress, packer.flush)
    data = b"".join(add(bytes(2**20)) for _ in range(500)) + end()
    tracemalloc.start()
    try:
        with pytest.raises(StepError, match="limit of 100 MB"):
            fetch(Reply(data, headers={"Content-Encoding": encoding}))
        assert tracemalloc.get_traced_memory()[1] < 150 * 2**20
    finally:
        tracemalloc.stop()


def test_the_limit_holds_between_stacked_encodings_too(fetch):
    padded = gzip.compress(gzip.compress(b"{}")) + gzip.compress(bytes(2**20)) * 200
    with pytest.raises(StepError, match="limit of 100 MB"):
        fetch(Reply(padded, headers={"Content-Encoding": "gzip, gzip"}))


def test_each_cookie_has_a_line_of_its_own(fetch):
    answer = fetch(Reply("", headers=TWO_COOKIES))
    assert answer["headers"]["set-cookie"].splitlines() == COOKIES


def test_a_flow_gets_a_decoded_body_and_a_list_of_cookies(stack):
    with MockServer(packed(b'{"ok": true}', "br", **TWO_COOKIES)) as server:
        run = run_flow(stack, piece("get", "http", "send_request", {"method": "GET", "url": server.url}))
    answer = run["state"]["get"]["output"]
    assert (answer["body"], answer["headers"]["set-cookie"]) == ({"ok": True}, COOKIES)


def test_a_flow_does_not_post_again_for_an_answer_that_it_cannot_decode(stack):
    with MockServer(packed(b"{}", "compress")) as server:
        post = {"method": "POST", "url": server.url, "failureMode": "retry_5xx"}
        run = run_flow(stack, piece("post", "http", "send_request", post), status="failed")
    assert "'compress'" in run["error"]
    assert len(server.requests) == 1


@pytest.mark.parametrize("stream", [True, False])
def test_a_models_answer_is_decoded_or_its_encoding_named(stack, stream):
    def encoded(request):
        reply = plain(request)
        body = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        return packed(body.encode(), encoding, **reply.headers)

    with ModelServer(["Hello"]) as model:
        plain, model.answer = model.answer, encoded
        step = ask("greet", model.agent(stack, stream=stream))
        encoding = "br"
        assert stack.run(step)["state"] == {"greet": "Hello"}
        encoding = "compress"
        assert "'compress'" in stack.run(step, status="failed")["error"]
