"""Matching a user's regular expression. It is written for `re`, which holds every thread up and cannot be stopped."""

import re
import threading
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex  # type: ignore[import-untyped]
from cachetools import LRUCache, cached

from .errors import StepError
from .limits import PATTERN_PARTS, TEMPLATE_SECONDS

_PIECE = re.compile(r"\\N\{[^}]*\}|\\.|\(\?#[^)]*\)|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|\{(?![0-9]*+,?[0-9]*+\})", re.S)
_BRACKET = re.compile(r"(\\.)|\[", re.S)


def search(pattern: str, text: str) -> bool:
    """Raises TimeoutError past the limit."""
    return compiled(pattern).search(text, concurrent=True, timeout=TEMPLATE_SECONDS) is not None


def compiled(pattern: str) -> Any:
    """Give each use a `timeout`. Raises `re.error`."""
    return _compiled(pattern)[0]


@cached(LRUCache(2 * PATTERN_PARTS, getsizeof=lambda entry: entry[1] + 20), lock=threading.Lock())
def _compiled(pattern: str) -> tuple[Any, int]:
    if (parts := _parts(_parser.parse(pattern))) > PATTERN_PARTS:
        raise StepError(
            f"a pattern has more than the limit of {PATTERN_PARTS:,} parts, with its repeats written out. "
            "For a length, use `minLength`",
            retry=False,
        )
    return regex.compile(_PIECE.sub(_with_literals_escaped, pattern), cache_pattern=False), parts


def _with_literals_escaped(piece: re.Match[str]) -> str:
    """`regex` gives a meaning to `{id}` and to `[[:alpha:]]`, where `re` sees only letters and signs."""
    if piece[0].startswith("["):
        return "[" + _BRACKET.sub(lambda found: found[1] or r"\[", piece[0][1:])
    return r"\{" if piece[0] == "{" else piece[0]


def _parts(node: Any) -> int:
    """`regex` compiles a copy of what is repeated for each time that it must match, and one for the rest."""
    if isinstance(node, _parser.SubPattern):
        return sum(1 + _parts(operand) for _, operand in node.data)
    if not isinstance(node, list | tuple):
        return 0
    match node:
        case (int(least), int(), _parser.SubPattern() as repeated):
            return (least + 1) * _parts(repeated)
    return sum(map(_parts, node))
