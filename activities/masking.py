"""Keeps secrets out of what people see and what Temporal records."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from ..engine.errors import StepError
from ..engine.jsondata import Json, as_text, encode

MASK = "***"
_SHORTEST_PART = 6
_HEAD = 8
_BASE64_LINE = 76
_URL_SAFE = str.maketrans("+/", "-_")


def _in_json(text: str) -> str:
    return encode(text).decode()[1:-1]


_ESCAPES: tuple[Callable[[str], str], ...] = (
    _in_json,
    lambda text: _in_json(_in_json(text)),
    lambda text: json.dumps(text)[1:-1],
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
    html.escape,
)


def _in_base64(data: bytes) -> Iterator[str]:
    """By itself, as `base64` wraps it, and at each offset in a longer text such as `user:password`."""
    yield base64.b64encode(data).decode().rstrip("=")
    for before, mixed in ((0, 0), (1, 2), (2, 3)):
        inside = base64.b64encode(bytes(before) + data).decode()[: (before + len(data)) * 4 // 3]
        yield from (inside[mixed:], inside[mixed:].translate(_URL_SAFE))
        if not before:
            yield from (inside[at : at + _BASE64_LINE] for at in range(0, len(inside), _BASE64_LINE))


@lru_cache(maxsize=256)
def _spellings(secret: str) -> frozenset[str]:
    """The secret as a script, a request or an error is likely to show it, and each line that could give it away."""
    wholes = {secret, secret.strip()}
    parts = wholes | {line.strip() for line in secret.splitlines()}
    parts |= {escape(part) for part in parts for escape in _ESCAPES}
    parts |= {encoded for whole in wholes for encoded in _in_base64(whole.encode())}
    return frozenset(wholes | {part for part in parts if len(part) >= _SHORTEST_PART})


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._heads: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        if new := {secret for secret in secrets if secret.strip()} - self.secrets:
            self.secrets |= new
            spellings = {text for one in self.secrets for text in _spellings(one)}
            self._spellings = sorted(spellings, key=lambda text: (-len(text), text))
            self._heads = {text[:size] for text in spellings for size in range(1, _HEAD + 1)}
            self._pattern = re.compile("|".join(map(re.escape, self._spellings)))

    def found_in(self, encoded: bytes) -> bool:
        """Whether some JSON holds a secret."""
        return any(encode(text)[1:-1] in encoded for text in self._spellings)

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
