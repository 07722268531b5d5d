import base64
import hashlib
import json
import shutil
from random import Random

import httpx2
import pytest

from stepwell.engine.deliveries import Delivery, Unreadable
from stepwell.engine.uploads import safe_name
from stepwell.store import retention, triggers
from support.flows import flow, piece, publish, webhook_url
from support.stack import ok
from support.steps import fail, script
from support.triggers import Triggered, store_of
from support.workspaces import new_workspace, set_secret

BYTES = Random(1).randbytes(100_000)
MULTIPART = {"content-type": "multipart/form-data; boundary=b"}


def multipart(*parts):
    """Each part is what follows `form-data` in its headers, and its content."""
    written = (b"--b\r\nContent-Disposition: form-data%s\r\n\r\n%s\r\n" % (head.encode(), data) for head, data in parts)
    return b"".join(written) + b"--b--\r\n"


def content_of(body, headers=MULTIPART):
    return Delivery("POST", headers, {}, body).content()


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ('filename="../../run.sh"', "run.sh"),
        ('filename="C:\\Users\\a\\b.txt"', "b.txt"),
        ('filename=".."', "file.bin"),
        ('filename=".bashrc"', "bashrc"),
        ('filename="-rf $(x);.txt"', "rf _(x)_.txt"),
        ('filename="re\u0301sume\u0301 日本 हिंदी.pdf"', "résumé 日本 हिंदी.pdf"),
        ('filename="a\u202efdp.exe"', "a_fdp.exe"),
        ("filename=x; filename*=UTF-8''%C3%A9%00.txt", "é_.txt"),
        (f'filename="{"日" * 300}.csv"', "日" * 65 + ".csv"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_files_name_is_made_safe(given, name):
    assert [upload.name for upload in content_of(multipart((f"; name=f; {given}", b"x"))).uploads] == [name]


def test_any_name_is_one_part_of_a_path_and_any_damage_is_refused_or_read():
    chance, body = Random(3), multipart(("; name=a", b"1"), ('; name=f; filename="a.txt"', b"\r\n--x"))
    for _ in range(2000):
        name = safe_name("".join(chance.choices("./\\ -\0\né日a", k=chance.choice([1, 3, 300]))))
        assert len(name.encode()) <= 200 and not name.startswith((".", "-")) and not {*name} & {*"/\\\0\n"}
        at = chance.randrange(len(body))
        try:
            read = content_of(body[:at] + chance.randbytes(chance.randrange(3)) + body[at + 1 :])
        except Unreadable:
            continue
        json.dumps([read.payload, [upload.described() for upload in read.uploads]], ensure_ascii=False).encode()
    for cut in range(1, len(body) - 2):
        with pytest.raises(Unreadable):
            content_of(body[:cut])


def test_fields_are_read_as_they_declare_and_limits_are_named():
    read = content_of(
        multipart(
            ("; name=tag", b"a"),
            ("; name=tag", b"b"),
            ("; name=meta\r\nContent-Type: application/json", b'{"n": 1}'),
            ("; name=old\r\nContent-Type: text/plain; charset=ISO-8859-1", b"\xe9"),
            ("; name=odd\r\nContent-Type: text/plain; charset=punycode", b"a-b"),
            ('; name=unused; filename=""', b""),
            ("; name=blob\r\nContent-Transfer-Encoding: base64", b"/w=="),
        )
    )
    assert read.payload == {"tag": ["a", "b"], "meta": {"n": 1}, "old": "é", "odd": "a-b"}
    assert [(upload.field, upload.content) for upload in read.uploads] == [("blob", b"\xff")]
    assert len(content_of(multipart(*[("; filename=a", b"")] * 100)).uploads) == 100
    for body, cause in (
        (multipart(*[("; filename=a", b"")] * 101), "limit of 100"),
        (multipart(*[("; name=a", b"")] * 10_001), "limit of 10,000"),
        (multipart(*[(";" * 3000, b"")] * 800), "limit of 2 MB"),
        (multipart(("; name=a", b"1")).replace(b"\r\n", b"\n"), "multipart body cannot be read"),
    ):
        with pytest.raises(Unreadable, match=cause):
            content_of(body)


@pytest.mark.parametrize(
    ("headers", "body", "name", "payload"),
    [
        ({"content-type": "Application/PDF"}, b"%PDF\xff", "file.pdf", {}),
        ({}, b"\xff", "file.bin", {}),
        ({"content-type": "application/octet-stream"}, b'{"a": 1}', "file.bin", {"a": 1}),
        ({"content-type": "text/csv", "content-disposition": "attachment; filename=a.csv"}, b"\xe9", "a.csv", {}),
    ],
)
def test_a_binary_body_is_one_file(headers, body, name, payload):
    read = content_of(body, headers)
    assert (read.payload, [(upload.name, upload.content) for upload in read.uploads]) == (payload, [(name, body)])


def test_files_reach_a_held_run_a_retry_with_no_directory_and_a_replay_and_go_with_the_run(stack):
    set_secret(inside := new_workspace(stack), "KEY", "sk-7Hq2Lm9Vt4")
    sums = script("sums", "sha256sum {{ uploads[0].path }} {{ uploads[1].path }} | cut -c-64; ls")
    hook = Triggered(inside, {"type": "webhook", "input": {"who": "{{ payload.who | upper }}"}}, sums, fail("f"))
    contents = BYTES, b"KEY=sk-7Hq2Lm9Vt4"
    body = multipart(("; name=who", "Zoë".encode()), *(('; name=f; filename="../é.sh"', one) for one in contents))
    wanted = "\n".join(hashlib.sha256(one).hexdigest() for one in contents)
    ok(inside.api.post("/pause", json={"templateId": hook.id}))
    receipt = ok(hook.post(body, {"Content-Type": MULTIPART["content-type"]}))
    inside.api.post("/resume", json={"templateId": hook.id}).raise_for_status()
    run = inside.ended({"id": receipt["runId"]}, "failed")
    assert (run["state"]["sums"], run["input"]["who"]) == (wanted, "ZOË")

    # Another machine's worker has no directory for the run.
    shutil.rmtree(stack.home / "runs" / run["id"])
    retried = inside.ended(ok(inside.api.post(f"/runs/{run['id']}/retry", json={"from": "sums"})), "failed")
    assert retried["state"]["sums"] == wanted and (stack.home / "runs" / run["id"] / ".uploads").is_dir()
    replayed = ok(inside.api.post(f"/deliveries/{receipt['deliveryId']}/replay"))
    assert inside.ended({"id": replayed["runId"]}, "failed")["state"]["sums"] == wanted

    logged = ok(inside.api.get(f"/deliveries/{receipt['deliveryId']}"))
    assert json.loads(logged["body"]) == {"who": "Zoë"} and [one["name"] for one in logged["uploads"]] == ["é.sh"] * 2
    assert not any(b"sk-7Hq2Lm9Vt4" in file.read_bytes() for file in stack.home.glob("*.db*"))
    with store_of(stack) as store:
        assert len(store.read_now(triggers.upload_paths, inside.workspace, run["id"])) == 2
        store.write_now(retention.delete_families, inside.workspace, [run["id"]], ())
        assert store.read_now(triggers.upload_paths, inside.workspace, run["id"]) == []


def test_a_file_never_replaces_one_of_the_pipelines_own(stack, tmp_path):
    inside = new_workspace(stack)
    (tmp_path / "own.txt").write_text("own")
    steps = [script("read", "cat own.txt {{ uploads[0].path }}")]
    pipeline = {"id": "p", "files": ["own.txt"], "triggers": [{"type": "webhook", "auth": "none"}], "steps": steps}
    (tmp_path / "p.json").write_text(json.dumps(pipeline))
    inside.cli("publish", str(tmp_path / "p.json"))
    receipt = ok(inside.api.post(webhook_url(inside, "p"), files={"own.txt": ("own.txt", b" sent")}))
    assert inside.ended({"id": receipt["runId"]})["state"] == {"read": "own sent"}


def test_a_flow_gets_each_file_as_an_address(stack):
    fields = {"body": {"got": "{{trigger.output.body}}"}}
    echo = piece("r", "webhook", "return_response", {"responseType": "json", "fields": fields})
    url, encoded = f"{webhook_url(stack, publish(stack, flow(echo)))}/sync", base64.b64encode(BYTES).decode()
    pdf = ("cv", ("é 1.pdf", BYTES, "application/pdf"))
    address = f"data:application/pdf;name=%C3%A9%201.pdf;base64,{encoded}"
    with httpx2.Client(trust_env=False, timeout=60) as web:
        assert ok(web.post(url, data={"name": "Ada"}, files=[pdf]))["got"] == {"name": "Ada", "cv": address}
        assert ok(web.post(url, data={"cv": "text"}, files=[pdf, pdf]))["got"] == {"cv": ["text", address, address]}
        whole = ok(web.put(url, content=BYTES, headers={"Content-Type": "application/pdf"}))
    assert whole["got"] == {"fileUrl": f"data:application/pdf;name=file.pdf;base64,{encoded}"}
