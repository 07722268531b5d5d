import asyncio
import gzip
import hashlib
import os
import random
import threading
import tracemalloc
from io import BytesIO

import pytest
import uvloop
from python_multipart import parse_form

from stepwell.bodies.http import request as http
from stepwell.bodies.http import transfers
from stepwell.engine.errors import StepError
from support.context import DirectContext, body_of
from support.servers.mock_server import HANG_UP, MockServer, Reply


@pytest.fixture
def server():
    with MockServer() as mock:
        yield mock


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


@pytest.fixture
def send(folder, server):
    return lambda **settings: DirectContext(folder).run(http.request, {"url": server.url, **settings})


def failure(send, **settings):
    with pytest.raises(StepError) as caught:
        send(**settings)
    return caught.value


def parsed(request):
    """By the parser that FastAPI uses."""
    fields, files = [], []
    parse_form({"Content-Type": request.headers["Content-Type"]}, BytesIO(request.body), fields.append, files.append)
    return (
        [(one.field_name.decode(), (one.value or b"").decode()) for one in fields],
        [(one.field_name.decode(), one.file_name.decode(), one.file_object.getvalue()) for one in files],
    )


def test_a_form_is_url_encoded_or_multipart_as_its_header_says(server, send):
    form = {"name": "Zoë & co", "tag": [1, True], "none": None}
    send(method="POST", form=form)
    assert server.requests[0].body == b"name=Zo%C3%AB%20%26%20co&tag=1&tag=true"
    assert server.requests[0].headers["Content-Type"] == "application/x-www-form-urlencoded"
    for setting in ("form", "body"):
        send(method="POST", headers={"content-type": "Multipart/Form-Data; boundary=x"}, **{setting: form})
        assert parsed(server.requests[-1]) == ([("name", "Zoë & co"), ("tag", "1"), ("tag", "true")], [])


def test_any_files_and_fields_come_out_of_a_real_parser_as_they_went_in(folder, server, send):
    rng = random.Random(1)
    for _ in range(15):
        contents = [rng.randbytes(rng.choice([0, 1, 70_000])) + rng.choice([b"", b"\r\n--"]) for _ in range(3)]
        for name, content in zip(("a.csv", "Größe 1.csv.gz", "c"), contents, strict=True):
            (folder / name).write_bytes(content)
        text = "".join(rng.choices('ab"\r\n-é;=', k=20))
        named = {"path": "c", "name": 'x"\r\nX-Evil: 1.txt', "type": "text/x-own"}
        send(method="POST", form={"t": text}, files={"f": ["a.csv", "Größe 1.csv.gz"], "g": named, "h": None})
        names = [("f", "a.csv"), ("f", "Größe 1.csv.gz"), ("g", "x%22%0D%0AX-Evil: 1.txt")]
        assert parsed(server.requests[-1]) == ([("t", text)], [(*a, b) for a, b in zip(names, contents, strict=True)])
    assert all(kind in server.requests[0].body for kind in (b"text/csv", b"application/gzip", b"text/x-own"))


@pytest.mark.parametrize("settings", [{"files": {"f": "a.csv"}}, {"bodyFile": "a.csv"}])
def test_an_upload_starts_over_for_a_redirect_and_goes_to_no_other_origin(folder, server, send, settings):
    (folder / "a.csv").write_bytes(content := os.urandom(2_500_000))
    server.answer = lambda seen: Reply("", 307, {"Location": "/next"}) if seen.path == "/" else Reply("")
    send(method="PUT", **settings)
    assert server.requests[0].body == server.requests[1].body and content in server.requests[1].body
    with MockServer() as other:
        server.answer = Reply("", 308, {"Location": other.url})
        assert "would send the request's body" in str(failure(send, method="PUT", **settings))
        assert other.requests == []


def test_an_upload_starts_over_on_a_stale_connection(folder, server):
    (folder / "a").write_bytes(b"whole")
    server.answer = lambda _: HANG_UP if len(server.requests) == 2 else Reply("")

    async def twice():
        for _ in range(2):
            await DirectContext(folder).call(http.request, {"url": server.url, "method": "PUT", "bodyFile": "a"})

    uvloop.run(twice())
    assert [seen.body for seen in server.requests] == [b"whole"] * 3


def test_a_file_that_changes_under_an_upload_fails_it(folder, server, send):
    (folder / "a").write_bytes(b"first")
    server.answer = lambda _: (folder / "a").write_bytes(b"second") and Reply("", 307, {"Location": "/next"})
    assert "a changed while" in str(failure(send, method="PUT", bodyFile="a"))


@pytest.mark.parametrize("path", ["../out/x", "link", "through/x", "OUTSIDE/x", ".", "", "folder", "a\0"])
def test_a_path_outside_the_run_or_of_no_file_is_refused_before_sending(folder, server, send, path):
    (outside := folder.parent / "out").mkdir()
    (outside / "x").write_text("private")
    (folder / "link").symlink_to(outside / "x")
    (folder / "through").symlink_to(outside)
    (folder / "folder").mkdir()
    path = path.replace("OUTSIDE", str(outside))
    for settings in ({"files": {"f": path}}, {"bodyFile": path}, {"saveTo": path}):
        error = failure(send, method="POST", **settings)
        assert error.did_nothing and not error.retry
    assert server.requests == [] and [one.read_text() for one in outside.iterdir()] == ["private"]


def test_a_link_within_the_run_is_followed_and_a_pipe_is_refused(folder, server, send):
    (folder / "a").write_text("mine")
    (folder / "link").symlink_to(folder / "a")
    os.mkfifo(folder / "pipe")
    send(method="PUT", bodyFile="link")
    assert server.requests[0].body == b"mine"
    assert "not a plain file" in str(failure(send, method="PUT", bodyFile="pipe"))
    assert "no such file" in str(failure(send, method="PUT", bodyFile="gone"))
    assert "is null" in str(failure(send, method="PUT", bodyFile="{{ none }}"))


@pytest.mark.parametrize(
    "reply",
    [
        lambda: Reply(iter([b"half", HANG_UP])),
        lambda: Reply(b"half", headers={"Content-Length": 9, "Connection": "close"}),
        lambda: Reply(gzip.compress(os.urandom(9000))[:5000], headers={"Content-Encoding": "gzip"}),
        lambda: Reply("gone", 404),
        lambda: Reply("", 304),
    ],
)
def test_a_broken_download_leaves_the_name_as_it_was(folder, server, send, reply):
    server.answer = lambda _: reply()
    failure(send, saveTo="new")
    (folder / "old").write_text("before")
    failure(send, saveTo="old")
    assert {one.name: one.read_text() for one in folder.iterdir()} == {"old": "before"}


def test_a_cancelled_download_leaves_nothing(folder, server):
    ended = threading.Event()

    def pieces():
        yield bytes(3 * 2**20)
        ended.wait()

    async def cancelling():
        task = asyncio.create_task(DirectContext(folder).call(http.request, {"url": server.url, "saveTo": "a"}))
        while not any(one.stat().st_size for one in folder.iterdir()):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    server.answer = Reply(pieces())
    uvloop.run(cancelling())
    ended.set()
    assert list(folder.iterdir()) == []


def test_an_accepted_error_is_not_saved_and_a_download_has_a_limit(folder, server, send, monkeypatch):
    server.answer = Reply({"why": "gone"}, 404)
    answer = send(saveTo="a", okStatuses=[404])
    assert (answer["file"], answer["body"]) == (None, {"why": "gone"})
    monkeypatch.setattr(transfers, "DOWNLOAD_BYTES", 10)
    for server.answer in (Reply(bytes(11)), Reply(iter([bytes(11)]))):
        assert "limit" in str(failure(send, saveTo="a"))
    assert list(folder.iterdir()) == []


def test_a_file_larger_than_a_value_goes_both_ways_in_little_memory(folder, server, send):
    server.answer = Reply(gzip.compress(bytes(2**20)) * 110, headers={"Content-Encoding": "gzip"})
    server.keeps_bodies, digest = False, hashlib.sha256(bytes(110 * 2**20))
    send(method="HEAD")
    tracemalloc.start()
    try:
        file = send(saveTo="in/a.bin")["file"]
        server.answer = Reply("")
        send(method="POST", files={"f": "in/a.bin"})
        send(method="PUT", bodyFile="in/a.bin")
        assert tracemalloc.get_traced_memory()[1] < 25 * 2**20
    finally:
        tracemalloc.stop()
    assert file == {"path": "in/a.bin", "bytes": 110 * 2**20, "sha256": digest.hexdigest()}
    assert server.requests[-1].body == digest.digest()


@pytest.mark.parametrize(
    ("settings", "places"),
    [
        ({"form": {}, "files": {"a": ["ok", "../x", {"path": "/x"}]}}, [("files", "a", 1), ("files", "a", 2, "path")]),
        ({"json": {}, "files": {}}, [("files",)]),
        ({"json": {}, "headers": {"content-type": "multipart/form-data"}}, [("json",)]),
        ({"form": {}, "headers": {"Content-Type": "application/json"}}, [("form",)]),
        ({"form": {}, "headers": {"Content-Type": "{{ kind }}"}, "saveTo": "{{ path }}"}, []),
        ({"method": "head", "saveTo": "a"}, [("saveTo",)]),
    ],
)
def test_validation_finds_bodies_that_clash_and_paths_that_lead_away(settings, places):
    faults = body_of(http.request).check({"url": "https://a.test", "method": "POST", **settings})
    assert [fault.location for fault in faults] == places


@pytest.mark.parametrize(
    ("header", "links"),
    [
        (
            '</b?f=a;b,c>; title="x, <y>; rel=no"; REL="Next last", <c>;rel=prev',
            {"next": "/b?f=a;b,c", "last": "/b?f=a;b,c", "prev": "/c"},
        ),
        ('</a>; rel=next; rel=prev, </b>; rel=next, </c>; anchor="#x"; rel=up', {"next": "/a"}),
        ('<<<; ;;= "' * 3000, {}),
    ],
    ids=["odd", "repeated", "junk"],
)
def test_links_are_parsed_and_made_absolute(server, send, header, links):
    server.answer = Reply("", headers={"Link": header})
    assert send()["links"] == {name: server.url + path for name, path in links.items()}


def test_a_link_is_trusted_by_the_origin_that_the_step_named(server, send):
    with MockServer(Reply("", headers={"Link": "</2>; rel=next"})) as other:
        server.answer = Reply("", 302, {"Location": other.url})
        assert send()["links"] == {"next": {"otherOrigin": f"{other.url}/2"}}
        assert send(linkOrigins=[other.url])["links"] == {"next": f"{other.url}/2"}


XML, HTML = '<?xml version="1.0" encoding="{}"?><a>{}</a>', "<!-- <meta charset=koi8-r> --><meta charset={}>{}"


@pytest.mark.parametrize(
    ("text", "codec", "kind"),
    [
        *(("é,€", codec, "text/csv; charset=iso-8859-1") for codec in ("utf-8-sig", "utf-16", "utf-32")),
        (XML.format("ISO-8859-15", "€"), "iso-8859-15", "application/rss+xml"),
        (XML.format("Shift_JIS", "日本"), "shift_jis", "text/plain"),
        (XML.format("UTF-16", "é"), "utf-16-be", "text/xml; charset=UTF-16"),
        (XML.format("ISO-8859-1", "é"), "utf-8", "text/xml; charset=utf-8"),
        (HTML.format("windows-1251", "да"), "cp1251", "text/html"),
        (HTML.format("latin1", "€"), "cp1252", "text/html"),
        (HTML.format("latin1", "€"), "utf-8", "text/plain"),
        ("ก", "cp874", "text/plain; charset=windows-874"),
        *(('"é"', codec, "application/json") for codec in ("utf-16-be", "utf-16-le", "utf-32-be", "utf-16")),
    ],
)
def test_a_response_is_read_in_the_encoding_that_it_declares(server, send, text, codec, kind):
    server.answer = Reply(text.encode(codec), headers={"Content-Type": kind})
    assert send()["body"] == text.strip('"')
    server.answer.status = 400
    assert text in str(failure(send))


@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (b"caf\xe9", "text/html", "declares no other encoding"),
        (XML.format("nonsense", "").encode(), "text/xml", "XML declaration names the encoding 'nonsense'"),
        *((b"abcd", f"text/plain; charset={name}", "not known") for name in ("punycode", "base64")),
    ],
)
def test_an_encoding_is_never_guessed(server, send, content, kind, cause):
    server.answer = Reply(content, headers={"Content-Type": kind})
    assert cause in str(failure(send))
