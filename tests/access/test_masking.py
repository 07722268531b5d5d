import base64
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.activities.masking import Masker, credentials_in
from stepwell.engine.jsondata import encode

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
