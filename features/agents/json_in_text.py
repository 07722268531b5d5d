"""Finds the JSON values in what a model wrote, fenced or bare, in time that is linear in its length."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...engine.jsondata import Json, parse

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_NUMBER = r"-?[0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
# Not the bracket of rows[0]. A string that has a line to itself is taken whole, with any brackets in it.
_START = re.compile(rf"(?P<string>^[ \t]*+{_STRING}[ \t\r]*+$)|\{{|(?:(?<![\w\]])|(?<=```json))\[", re.M | re.I)
_UP_TO_BRACKET = re.compile(rf"(?:[\s,:]++|{_STRING}|{_NUMBER}|true|false|null)*+([\[\]{{}}])?")
_BROKEN_MAP = re.compile(r"""\{\s*+(?:"[^"\n{]*+"|'[^'\n{]*+'|\w++)\s*+:""")
_SCALAR = rf"(?<!\\){_STRING}|{_NUMBER}|true|false|null"
_LEADS_UP = re.compile(r"(?:[\n:]|```json)[ \t*`]*+\Z", re.IGNORECASE)
_ENDS_LINE = re.compile(r"[ \t*`.!\r]{0,40}+(?:\n|\Z)")
_ENDS_BLOCK = re.compile(r"\s{0,40}+(?:```|~~~|\Z)")


class Found(NamedTuple):
    value: Json
    stated: bool
    """It is put forward as an answer, and is not just a word of a sentence, as in "after 3 tries"."""
    alone: bool
    """It has a line to itself, and ends the text or a fenced block."""


def is_record(value: Json) -> bool:
    """Prose has `[1]` and `{}` in it by chance, but never these."""
    return bool(value) if isinstance(value, dict) else isinstance(value, list) and any(map(is_record, value))


def values_in(text: str, labels: list[str]) -> tuple[list[Found], bool]:
    """The values in order, and whether a map in the text does not parse. `labels` are strings that need no quotes."""
    words = {"true": True, "false": False, "null": None} | {label.lower(): label for label in labels if label}
    bare = "".join(f"{re.escape(label)}|" for label in sorted(filter(None, labels), key=len, reverse=True))
    scalar = re.compile(rf"(?<![\w.-])(?:{bare}{_SCALAR})(?![\w-])", re.IGNORECASE)
    found, broken, position = [], False, 0
    for start, end, value in [*_bracketed(text), (len(text), len(text), None)]:
        broken = broken or bool(_BROKEN_MAP.search(text, position, start))
        for match in scalar.finditer(text, position, start):
            word = match[0]
            for one in [word] if word in labels else [words[word.lower()]] if word.lower() in words else _parsed(word):
                found.append(_placed(one, text, *match.span()))
        if end > start:
            found.append(_placed(value, text, start, end))
        position = end
    return found, broken


def _bracketed(text: str) -> Iterator[tuple[int, int, Json]]:
    """The outermost maps and lists. No stretch of the text is read twice, whether it parses or not."""
    position = 0
    while opening := _START.search(text, position):
        start, position, depth = opening.start(), opening.end(), 0 if opening["string"] else 1
        while depth and (step := _UP_TO_BRACKET.match(text, position)):
            position = step.end()
            if not step[1]:
                break
            depth += 1 if step[1] in "[{" else -1
        for value in () if depth else _parsed(text[start:position]):
            yield start, position, value


def _parsed(text: str) -> list[Json]:
    try:
        return [parse(text)]
    except ValueError:
        return []


def _placed(value: Json, text: str, start: int, end: int) -> Found:
    before = text[start - 40 : start] if start >= 40 else "\n" + text[:start]
    lead = _LEADS_UP.search(before)
    stated = is_record(value) or (bool(_ENDS_LINE.match(text, end)) and bool(lead or isinstance(value, list | dict)))
    return Found(value, stated, bool(lead and lead[0][0] != ":" and _ENDS_BLOCK.match(text, end)))
