"""Keeps secrets out of what people see and what Temporal records."""

import base64
import html
import json
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from io import BufferedIOBase
from typing import IO
from urllib.parse import quote, quote_plus, unquote

from ..engine.errors import StepError
from ..engine.jsondata import Json, as_text, encode

MASK = "***"
_SHORTEST_PART = 6
_HEAD = 8
_BASE64_LINES = 64, 76
_BLOCK_BYTES = 1 << 20
_URL_SAFE = str.maketrans("+/", "-_")
_AS_GO_DOES = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&"}
_NAMES_A_CREDENTIAL = re.compile(
    r"(token|secret|pass(word|wd|phrase)|credentials?|apikey|(^|_)(key|pass|pat|auth|dsn)|webhook(_url)?)(_?\d+)?$",
    re.IGNORECASE,
)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def _in_json(text: str) -> str:
    return encode(text).decode()[1:-1]


_ESCAPES: tuple[Callable[[str], str], ...] = (
    _in_json,
    lambda text: _in_json(_in_json(text)),
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),
    lambda text: _in_json(text).translate(_AS_GO_DOES),
    # Python escapes a single quote only in a text that has both kinds.
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'{text}"')[1:-2],
    lambda text: ascii(text)[1:-1],
    lambda text: repr(text.encode())[2:-1],
    # As `set -x` and `printf %q` show it.
    lambda text: text.replace("'", r"'\''"),
    lambda text: re.sub(r"""([ !"$&'()*,;<>?[\\\]^`{|}])""", r"\\\1", text),
    lambda text: quote(text, safe=""),
    quote,
    quote_plus,
    # As JavaScript's encodeURIComponent does, and as older versions of curl do.
    lambda text: quote(text, safe="!'()*"),
    lambda text: re.sub("%..", lambda escape: escape[0].lower(), quote(text, safe="")),
    html.escape,
    lambda text: html.escape(text).replace("&#x27;", "&#39;"),
    lambda text: html.escape(text, quote=False),
)


def _in_base64(data: bytes) -> Iterator[str]:
    """By itself, as `base64` and `openssl` wrap it, and at each offset in a longer text such as `user:password`."""
    yield base64.b64encode(data).decode().rstrip("=")
    for before, mixed in ((0, 0), (1, 2), (2, 3)):
        inside = base64.b64encode(bytes(before) + data).decode()[: (before + len(data)) * 4 // 3]
        yield from (inside[mixed:], inside[mixed:].translate(_URL_SAFE))
        if not before:
            yield from (inside[at : at + width] for width in _BASE64_LINES for at in range(0, len(inside), width))


@lru_cache(maxsize=256)
def _spellings(secret: str) -> frozenset[str]:
    """The secret as a script, a request or an error is likely to show it, and each line that could give it away."""
    wholes = {secret, secret.strip()}
    parts = wholes | {line.strip() for line in secret.splitlines()}
    parts |= {escape(part) for part in parts for escape in _ESCAPES}
    parts |= {encoded for whole in wholes for encoded in _in_base64(whole.encode())}
    if len(secret.strip()) >= _SHORTEST_PART:
        parts |= {digits := secret.strip().encode().hex(), digits.upper()}
    return frozenset(wholes | {part for part in parts if len(part) >= _SHORTEST_PART})


def credentials_in(environment: Mapping[str, str]) -> Iterator[str]:
    """The values of variables that are named as credentials are, and the passwords in addresses."""
    for name, value in environment.items():
        found = [value] if _NAMES_A_CREDENTIAL.search(name) else map(unquote, _PASSWORD_IN_URL.findall(value))
        yield from (text for text in found if len(text) >= _SHORTEST_PART)


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._heads: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self._adding = threading.Lock()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        """The agents of one step add theirs from several threads."""
        with self._adding:
            if new := {secret for secret in secrets if secret.strip()} - self.secrets:
                self.secrets = self.secrets | new
                spellings = {text for one in self.secrets for text in _spellings(one)}
                self._spellings = sorted(spellings, key=lambda text: (-len(text), text))
                self._heads = {text[:size] for text in spellings for size in range(1, _HEAD + 1)}
                self._pattern = re.compile("|".join(map(re.escape, self._spellings)))

    def found_in(self, encoded: bytes) -> bool:
        """Whether some JSON holds a secret."""
        return any(encode(text)[1:-1] in encoded for text in self._spellings)

    def found_in_file(self, file: IO[bytes] | BufferedIOBase) -> bool:
        """In UTF-8 or UTF-16. A short secret is in any large file by chance, and does not count."""
        texts = [text for text in self._spellings if len(text) >= _SHORTEST_PART]
        wanted = [text.encode() for text in texts] + [
            text.encode("utf-16-le") for text in texts if text in self.secrets
        ]
        block, overlap = b"", max(map(len, wanted), default=0)
        while wanted and (more := file.read(_BLOCK_BYTES)):
            block = block[-overlap:] + more
            if any(spelling in block for spelling in wanted):
                return True
        return False

    def refuse_in_name(self, what: str, name: str) -> None:
        """For a name that is stored and compared, which masking would change. A short secret is in one by chance."""
        if any(len(text) >= _SHORTEST_PART and text in name for text in self._spellings):
            raise StepError(f"{what} holds a secret, and would be stored in clear", retry=False)

    def text(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._pattern else text

    def data(self, data: Json) -> Json:
        if not self._pattern:
            return data
        if isinstance(data, dict):
            return {self.text(key): self.data(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self.data(item) for item in data]
        text = as_text(data)
        return data if (masked := self.text(text)) == text else masked

    def stream(self, text: str) -> tuple[str, str]:
        """What can be shown now, and the tail to hold back because the next piece may complete a secret."""
        if not self._pattern:
            return text, ""
        starts = range(max(0, len(text) - len(self._spellings[0]) + 1), len(text))
        likely = (at for at in starts if text[at : at + _HEAD] in self._heads)
        cut = next((at for at in likely if self._could_go_on(text[at:])), len(text))
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = match.start()
        return self.text(text[:cut]), text[cut:]

    def _could_go_on(self, tail: str) -> bool:
        return any(len(spelling) > len(tail) and spelling.startswith(tail) for spelling in self._spellings)
