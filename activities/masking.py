"""Keeps secrets out of what people see and what Temporal records."""

import base64
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from ..engine.jsondata import Json, as_text, encode

MASK = "***"
_SHORTEST_PART = 6


def _spellings(secret: str) -> set[str]:
    """The secret as a script or a request is likely to show it, and each line of it that could give it away."""
    parts = {line.strip() for line in secret.splitlines()}
    for whole in (secret, secret.strip()):
        escaped, encoded = encode(whole).decode()[1:-1], base64.b64encode(whole.encode()).decode().rstrip("=")
        parts |= {escaped, encoded, quote(whole, safe=""), quote(whole), quote_plus(whole)}
    return {secret, secret.strip(), *(part for part in parts if len(part) >= _SHORTEST_PART)} - {""}


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: list[str] = []
        self._pattern: re.Pattern[str] | None = None
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        if new := {secret for secret in secrets if secret.strip()} - self.secrets:
            self.secrets |= new
            self._spellings = sorted({text for one in self.secrets for text in _spellings(one)}, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, self._spellings)))

    def found_in(self, encoded: bytes) -> bool:
        """Whether some JSON holds a secret."""
        return any(encode(text)[1:-1] in encoded for text in self._spellings)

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
        firsts = {spelling[0] for spelling in self._spellings}
        cut = next((at for at in starts if text[at] in firsts and self._could_go_on(text[at:])), len(text))
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = match.start()
        return self.text(text[:cut]), text[cut:]

    def _could_go_on(self, tail: str) -> bool:
        return any(len(spelling) > len(tail) and spelling.startswith(tail) for spelling in self._spellings)
