import base64
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.engine.jsondata import encode
from stepwell.engine.masking.credentials import credentials_in
from stepwell.engine.masking.masker import Masker

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
SECRET = st.text("ab'\"\\\n é", min_size=1, max_size=12)


@seeded
@given(st.lists(SECRET, min_size=1, max_size=3), st.data())
def test_a_log_is_masked_the_same_however_its_writes_are_split(secrets, data):
    masker = Masker(secrets)
    text = "".join(data.draw(st.lists(st.sampled_from(secrets) | SECRET, max_size=6)))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    shown = held = ""
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        more, held = masker.stream(held + text[start:end])
        shown += more
    assert shown + masker.text(held) == masker.text(text)


@seeded
@given(SECRET, SECRET)
def test_a_secret_is_found_however_it_is_quoted(before, after):
    secret = f"{before.replace(chr(10), '')}CORE{after.replace(chr(10), '')}!!"
    masker = Masker([secret])
    for text in (repr(secret), repr(f'"{secret}'), json.dumps(secret), repr(secret.encode()), str({"key": secret})):
        assert "CORE" not in masker.text(text)
        assert masker.found_in(encode([text]))


def test_a_secret_is_found_in_base64_at_any_offset_and_across_lines():
    secret = "".join(f"{number}k" for number in range(60))
    masker = Masker([secret])
    for user in ("", "a:", "abc:"):
        assert len(masker.text(base64.b64encode(f"{user}{secret}\n".encode()).decode())) < 16
    assert len(masker.text(base64.encodebytes(f"{secret}\n".encode()).decode())) < 16


@pytest.mark.parametrize(
    "spelt",
    [
        r"k3y\/<it's>&(more)",
        r"k3y/\u003cit's\u003e\u0026(more)",
        "k3y%2F%3Cit's%3E%26(more)",
        "k3y%2f%3cit%27s%3e%26%28more%29",
        "k3y/&lt;it&#39;s&gt;&amp;(more)",
        "k3y/&lt;it's&gt;&amp;(more)",
        "6b33792f3c697427733e26286d6f726529",
    ],
)
def test_a_secret_is_found_as_other_languages_escape_it(spelt):
    assert Masker(["k3y/<it's>&(more)"]).text(f"[{spelt}]") == "[***]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_secret_is_found_in_a_file_though_it_lies_across_two_blocks(encoding):
    masker = Masker(["s3cret-value", "x"])
    for text, found in (("s3cret-value", True), ("s3cret-other", False)):
        assert masker.found_in_file(io.BytesIO(f"{'x' * (2**20 - 5)}{text}".encode(encoding))) is found


def test_credentials_are_told_from_other_variables():
    private = ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "db_pass", "SENTRY_DSN", "SLACK_WEBHOOK_URL"]
    plain = ["SSH_AUTH_SOCK", "KEY_FILE", "TOKEN_URL", "PATH", "MONKEY", "REGION"]
    environment = {name: f"value of {name}" for name in private + plain}
    environment |= {"USE_TOKEN": "true", "DATABASE_URL": "postgres://app:p%40ssword@db:5432/app"}
    assert list(credentials_in(environment)) == [*(f"value of {name}" for name in private), "p@ssword"]


KEY_FILE = {
    "type": "service_account",
    "project_id": "orchard-prod",
    "private_key_id": "9f3c1b7a55e0",
    "private_key": "-----BEGIN KEY-----\nTm90QVJlYWxLZXk0NzEx\nQW5vdGhlckxpbmU5OTgy\n-----END KEY-----\n",
    "client_email": "picker@orchard-prod.iam.example.com",
    "token_uri": "https://login.example.com/token",
    "region": "europe-west1",
    "use_token": "true",
    "ping_interval": 500,
    "key": 1,
    "more": [{"pin": 4711, "ana": "sunshine", "username": "AC93kx0Qm2"}, json.dumps({"password": "in-ner"})],
}


@pytest.mark.parametrize("saved", [json.dumps(KEY_FILE), "\ufeff" + json.dumps(KEY_FILE, indent=2) + "\r\n"])
def test_the_private_parts_of_json_are_masked_and_the_harmless_ones_are_not(saved):
    masker = Masker([saved])
    private = [
        KEY_FILE["private_key"],
        "QW5vdGhlckxpbmU5OTgy",
        "9f3c1b7a55e0",
        4711,
        "sunshine",
        "AC93kx0Qm2",
        "in-ner",
    ]
    assert [masker.data(part) for part in private] == ["***"] * len(private)
    assert all(masker.found_in(encode(part)) for part in private)
    respaced = json.dumps(KEY_FILE, indent=7)
    assert "Tm90QVJl" not in masker.text(respaced)
    assert base64.b64encode(b"Tm90QVJlYWxLZXk0NzEx")[:12] not in masker.text(wrapped(respaced.encode(), 76)).encode()
    log = "service_account picker@orchard-prod.iam.example.com: true, 1 of 500 in europe-west1 for orchard-prod"
    assert masker.text(log) == log


@pytest.mark.parametrize(
    ("secret", "harmless"),
    [
        ("STAGE=production\r\nexport DB_PASSWORD='w1nter-pear' # old\r\nDEBUG=true\r\n", "production true"),
        ("context: default\nusers:\n- token: w1nter-pear\n", "default"),
        ("Server=db.example.com;Database=orders;Password=w1nter-pear;", "orders db.example.com"),
        ("postgres://app:w1nter%2Dpear@db.example.com/orders", "orders db.example.com"),
        ("https://example.com/hook?channel=general&access_token=w1nter-pear", "general"),
        ("Bearer w1nter-pear", "Bearer of"),
        ('["w1nter-pear", "no"]', "no"),
    ],
)
def test_a_password_is_masked_when_it_is_taken_out_of_other_structures(secret, harmless):
    assert Masker([secret]).text(f"{harmless} w1nter-pear") == f"{harmless} ***"


def wrapped(data, width, gap="\n"):
    text = base64.b64encode(data).decode()
    return gap.join(text[at : at + width] for at in range(0, len(text), width))


@seeded
@given(
    st.text("abcXYZ019-/?>", min_size=12, max_size=150),
    st.integers(0, 120),
    st.sampled_from([4, 19, 60, 64, 76]),
    st.sampled_from(["\n", "\r\n", "\n    ", " ", "\\n"]),
    st.data(),
)
def test_wrapped_base64_is_masked_at_any_alignment_however_it_is_written(secret, before, width, gap, data):
    masker, text = Masker([secret]), wrapped(bytes(before) + secret.encode() + bytes(9), width, gap)

    def left_of_it(shown):
        """The zeros around it are all `A`. A letter at each edge is mixed with them, and a log may let two go."""
        return len(shown.replace(gap, "").strip("A=").replace("*", ""))

    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=8)))
    for pieces in (
        [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)],
        text.splitlines(keepends=True),
        text,
    ):
        shown = held = ""
        for piece in pieces:
            more, held = masker.stream(held + piece)
            shown += more
        assert left_of_it(shown + masker.text(held)) <= 4
    assert left_of_it(masker.text(text)) <= 2
    lines = text.split(gap)
    assert len(masker.data(lines)) == len(lines) and left_of_it("".join(masker.data(lines))) <= 2
    assert masker.found_in(encode(text)) and masker.found_in(encode(lines))
    assert masker.found_in_file(io.BytesIO(b"." * (2**20 - len(text) // 2) + text.encode()))


def test_an_ordinary_line_is_not_held_back_for_ending_as_some_base64_begins():
    masker = Masker(["s3cret-value"])
    assert base64.b64encode(b"s3cret-value").startswith(b"cz")
    assert masker.stream("in sync\n") == ("in sync\n", "")
