import base64
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from stepwell.activities.masking import Masker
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
