"""Keeps secrets out of what people see and what Temporal records."""

import re
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from io import BufferedIOBase
from itertools import chain
from typing import IO

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from ..caching import cached_by_size
from ..errors import StepError
from ..jsondata import Json, as_text
from .credentials import SHORTEST_SECRET, private_parts
from .spellings import encoded, escaped, in_json

MASK = "***"
BYTES_A_SEARCH, BYTES_A_LETTER = 256 * 1024, 300
"""About the memory that a masker takes, and that each letter of its secrets adds."""
_BLOCK_BYTES = 1 << 20
_HEAD = 3
"""A log holds back a line that ends in so many first letters of some base64. Fewer would stall many lines."""
# What comes between the lines of wrapped base64, also once they are indented, quoted, or the items of a list.
_GAP_SIGNS = b" \t\r\n\\\"',"
_GAP = re.compile(rb"""(?:[ \t\r\n"',]|\\[rnt]?)++""")
_ESCAPED_GAP = re.compile(rb"\\[rnt]")

_Span = tuple[int, int]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _unwrapped(data: bytes) -> bytes:
    return _ESCAPED_GAP.sub(b"", data).translate(None, _GAP_SIGNS)


def _before_unwrapping(data: bytes, places: Iterable[int]) -> Iterator[int]:
    """Where these bytes of `_unwrapped(data)`, given in order, are in `data`."""
    gaps, removed = _GAP.finditer(data), 0
    gap = next(gaps, None)
    for place in places:
        while gap and gap.start() <= place + removed:
            removed += gap.end() - gap.start()
            gap = next(gaps, None)
        yield place + removed


def _masked(data: bytes, spans: Iterable[_Span]) -> str:
    edges = [0, *chain.from_iterable(spans), len(data)]
    return _text(MASK.encode().join(data[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))


class _Patterns:
    """Searched for in one pass, however many there are. Each comes with the secret that it spells."""

    def __init__(self, secrets: Mapping[bytes, str]) -> None:
        self._secrets, self._sorted = secrets, sorted(secrets)
        self._automaton = BytesAhoCorasick(self._sorted, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)
        self.longest = max(map(len, secrets), default=0)

    def spans(self, data: bytes) -> list[_Span]:
        return [(start, end) for _, start, end in self._automaton.find_matches_as_indexes(data)]

    def secrets_in(self, data: bytes) -> set[str]:
        return {self._secrets[self._sorted[index]] for index, _, _ in self._automaton.find_matches_as_indexes(data)}

    def unfinished(self, data: bytes) -> Iterator[int]:
        """The places from which the rest of the data is the beginning of a pattern."""
        for at in range(max(0, len(data) - self.longest + 1), len(data)):
            if data[at : at + _HEAD] in self._heads:
                after = bisect_right(self._sorted, tail := data[at:])
                if after < len(self._sorted) and self._sorted[after].startswith(tail):
                    yield at

    @cached_property
    def _heads(self) -> set[bytes]:
        return {pattern[:size] for pattern in self._sorted for size in range(1, _HEAD + 1)}


class _Search:
    """For some secrets and their parts. Each kind of search is prepared when it is first needed."""

    def __init__(self, secrets: frozenset[str]) -> None:
        self._secrets = sorted(secrets.union(*map(private_parts, secrets)))
        self._escaped = {text: secret for secret in self._secrets for text in escaped(secret)}

    @cached_property
    def plain(self) -> _Patterns:
        return _Patterns({_bytes(text): secret for text, secret in self._escaped.items()})

    @cached_property
    def in_json(self) -> _Patterns:
        return _Patterns({_bytes(in_json(text)): secret for text, secret in self._escaped.items()})

    @cached_property
    def long(self) -> _Patterns:
        """In UTF-8, in JSON and in UTF-16."""
        texts = {text: secret for text, secret in self._escaped.items() if len(text) >= SHORTEST_SECRET}
        wide = {secret.encode("utf-16-le"): secret for secret in self._secrets if len(secret) >= SHORTEST_SECRET}
        return _Patterns(wide | {_bytes(one): texts[text] for text in texts for one in (text, in_json(text))})

    @cached_property
    def wrapped(self) -> _Patterns:
        """Also without the first letters, which a log may have let go at the end of the line before."""
        rests = ((text[skip:], one) for one in self._secrets for text in encoded(one) for skip in range(_HEAD))
        return _Patterns({text.encode(): secret for text, secret in rests if len(text) >= SHORTEST_SECRET})

    def spans(self, data: bytes) -> list[_Span]:
        """In order, and with none that overlap."""
        plain = self.plain.spans(data)
        if not (wrapped := self.wrapped.spans(_unwrapped(data))):
            return plain
        places = _before_unwrapping(data, (place for start, end in wrapped for place in (start, end - 1)))
        spans: list[_Span] = []
        for start, end in sorted([*plain, *((first, next(places) + 1) for first in places)]):
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans

    def unfinished(self, data: bytes) -> int:
        """Where a secret begins that more data could complete; else the end."""
        tail = data[-4 * self.wrapped.longest :] if self.wrapped.longest else b""
        bare = _unwrapped(tail)
        ends_in_gap = tail[-1:] in _GAP_SIGNS or _ESCAPED_GAP.fullmatch(tail[-2:])
        begun = (at for at in self.wrapped.unfinished(bare) if not ends_in_gap or len(bare) - at >= _HEAD)
        wrapped = len(data) - len(tail) + next(_before_unwrapping(tail, begun), len(tail))
        return min(wrapped, next(self.plain.unfinished(data), len(data)))


@cached_by_size(each=BYTES_A_SEARCH, per_unit=BYTES_A_LETTER, size=lambda secrets: sum(map(len, secrets)))
def _search_for(secrets: frozenset[str]) -> _Search:
    return _Search(secrets)


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: frozenset[str] = frozenset()
        self._search: _Search | None = None
        self._adding = threading.Lock()
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        """The agents of one step add theirs from several threads."""
        with self._adding:
            if new := {secret for secret in secrets if secret.strip()} - self.secrets:
                self.secrets |= new
                self._search = _search_for(self.secrets)

    def found_in(self, encoded: bytes) -> bool:
        """Whether some JSON holds a secret."""
        search = self._search
        return bool(search and (search.in_json.spans(encoded) or search.wrapped.spans(_unwrapped(encoded))))

    def held_by(self, data: bytes) -> set[str]:
        """The secrets, and parts of them, in data that comes from elsewhere. A short one would be there by chance."""
        search = self._search
        return search.long.secrets_in(data) | search.wrapped.secrets_in(_unwrapped(data)) if search else set()

    def found_in_file(self, file: IO[bytes] | BufferedIOBase) -> bool:
        block, search = b"", self._search
        while search and (more := file.read(_BLOCK_BYTES)):
            block = block[-max(search.long.longest, 4 * search.wrapped.longest, 1) :] + more
            if self.held_by(block):
                return True
        return False

    def refuse_in_name(self, what: str, name: str) -> None:
        """For a name that is stored and compared, which masking would change."""
        if self.held_by(_bytes(name)):
            raise StepError(f"{what} holds a secret, and would be stored in clear", retry=False)

    def text(self, text: str) -> str:
        if self._search and (spans := self._search.spans(data := _bytes(text))):
            return _masked(data, spans)
        return text

    def data(self, data: Json) -> Json:
        if not self._search:
            return data
        if isinstance(data, dict):
            return {self.text(key): self.data(item) for key, item in data.items()}
        if isinstance(data, list):
            is_lines = data and all(isinstance(item, str) for item in data)
            return list(_masked_lines(self._search, data)) if is_lines else [self.data(item) for item in data]
        text = as_text(data)
        return data if (masked := self.text(text)) == text else masked

    def stream(self, text: str) -> tuple[str, str]:
        """What can be shown now, and the tail to hold back because the next piece may complete a secret."""
        if not (search := self._search):
            return text, ""
        data = _bytes(text)
        spans, cut = search.spans(data), search.unfinished(data)
        cut = next((start for start, end in spans if start < cut < end), cut)
        return _masked(data[:cut], (span for span in spans if span[1] <= cut)), _text(data[cut:])


def _masked_lines(search: _Search, texts: list[str]) -> Iterator[str]:
    """They are searched as one text, since they may be the lines of some base64."""
    lines = [_bytes(text) for text in texts]
    spans, at = search.spans(b"\n".join(lines))[::-1], 0
    for line in lines:
        end, own = at + len(line), []
        while spans and spans[-1][0] < end:
            first, last = spans.pop()
            if max(first, at) < min(last, end):
                own.append((max(first, at) - at, min(last, end) - at))
            if last > end:
                spans.append((end, last))
        yield _masked(line, own)
        at = end + 1
