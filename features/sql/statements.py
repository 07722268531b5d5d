"""Takes a query apart: its statements, their `:name`s, and whether they seem only to read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

_TOKENS = r"""
    (?P<space>\s+|--[^\r\n]*)
  | (?P<comment>/\*)
  | (?P<quoted>[eE]'(?:[^'\\]|\\.|'')*+'|%s|`[^`]*`|\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$)
  | (?P<unclosed>['"]|\$(?:[^\W\d]\w*)?\$)
  | (?P<word>\w[\w$]*)
  | (?P<name>(?<![\w\])]):[^\W\d]\w*)
  | (?P<sign>::|.)
"""
_STANDARD = re.compile(_TOKENS % r"""'[^']*'|"[^"]*" """, re.VERBOSE | re.DOTALL)
_WITH_BACKSLASHES = re.compile(_TOKENS % r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """, re.VERBOSE | re.DOTALL)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
# Not what Postgres writes for an array of arrays or of nothing: '{{1,2},{3,4}}', '{{a},{b}}', '{{"a"}}'.
_TEMPLATE = re.compile(r"""\{\{(?![^{}]*\},\s*\{)[-+]?\s*+(?:[^\W\d]|[(\['])|\{\{\s|\{%[-+]?\s*[a-z]+\s""")
_BIND_IT = "Write :name in its place, with no quotes, and give the value under `params`"
_READS = {"SELECT", "VALUES", "TABLE", "WITH", "SHOW", "EXPLAIN"}
_WRITES = {"INSERT", "UPDATE", "DELETE", "MERGE", "INTO"}
_ENDS_A_TRANSACTION = {"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT"}


class BadQuery(ValueError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.cause, self.remedy = cause, remedy


class Parameter(NamedTuple):
    name: str
    is_list: bool = False
    """It stands for `IN :name`, with those words."""


@dataclass
class Statement:
    parts: list[str | tuple[Parameter, bool]] = field(default_factory=list)
    """Text; or a parameter, with whether it is a `NOT IN`."""
    words: list[str] = field(default_factory=list)

    @property
    def parameters(self) -> list[Parameter]:
        return list(dict.fromkeys(part[0] for part in self.parts if not isinstance(part, str)))

    @property
    def seems_to_read(self) -> bool:
        """A guess, to which the database is then held."""
        locks = any(pair in (("FOR", "SHARE"), ("KEY", "SHARE")) for pair in pairwise(self.words))
        return bool(self.words) and self.words[0] in _READS and _WRITES.isdisjoint(self.words) and not locks

    def written(self, one: str, among: str, not_among: str, text: Callable[[str], str] = str) -> str:
        """In a driver's spelling: each of the three has `{}` for the parameter's number, from 1."""
        numbers = {parameter: number for number, parameter in enumerate(self.parameters, 1)}

        def spelt(parameter: Parameter, is_negated: bool) -> str:
            return (not_among if is_negated else among if parameter.is_list else one).format(numbers[parameter])

        return "".join(text(part) if isinstance(part, str) else spelt(*part) for part in self.parts)


class _Token(NamedTuple):
    kind: str
    text: str


def parsed(query: str, *, backslashes: bool = False) -> list[Statement]:
    """With `backslashes`, one escapes a quote in any string, as in MySQL. Raises BadQuery."""
    if _TEMPLATE.search(query):
        raise BadQuery("the query holds a template, whose value would be read as SQL", _BIND_IT)
    if "\0" in query:
        raise BadQuery("the query holds a NUL character", "Remove it")
    found = [_statement(tokens) for tokens in _split(_tokens(query.removeprefix("\ufeff"), backslashes))]
    if not found:
        raise BadQuery("the query is empty", "Write a statement")
    for words in (statement.words for statement in found if statement.words):
        is_to_savepoint = words[0] == "ROLLBACK" and "TO" in words[:3]
        if (words[0] in _ENDS_A_TRANSACTION and not is_to_savepoint) or words[:2] == ["PREPARE", "TRANSACTION"]:
            raise BadQuery(f"the query has a {words[0]} of its own", "Remove it: the whole step is one transaction")
    return found


def _tokens(query: str, backslashes: bool) -> Iterator[_Token]:
    pattern, at = _WITH_BACKSLASHES if backslashes else _STANDARD, 0
    while match := pattern.match(query, at):
        kind, end = match.lastgroup or "", match.end()
        if kind == "unclosed":
            line = query.count("\n", 0, at) + 1
            raise BadQuery(f"the {match[0]} in line {line} of the query is never closed", "Close it")
        if kind == "comment":
            kind, end = "space", _end_of_comment(query, at)
        yield _Token(kind, query[at:end])
        at = end


def _end_of_comment(query: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(query, start):
        if not (depth := depth + (1 if edge[0] == "/*" else -1)):
            return edge.end()
    raise BadQuery("a /* in the query is never closed", "Close each one, also one inside a comment")


def _split(tokens: Iterator[_Token]) -> Iterator[list[_Token]]:
    """The body of a trigger, a function or a rule has semicolons of its own."""
    current: list[_Token] = []
    brackets = blocks = 0
    is_routine = False
    for token in tokens:
        word = token.text.upper()
        if word == ";" and brackets <= 0 and blocks <= 0:
            yield from [current] if current else []
            current, brackets, blocks, is_routine = [], 0, 0, False
        elif current or token.kind != "space":
            current.append(token)
            is_routine |= word in ("TRIGGER", "FUNCTION", "PROCEDURE") and current[0].text.upper() == "CREATE"
            brackets += (word == "(") - (word == ")")
            blocks += is_routine and not brackets and (word in ("BEGIN", "CASE")) - (word == "END")
    yield from [current] if current else []


def _statement(tokens: list[_Token]) -> Statement:
    parts: list[str | tuple[Parameter, bool]] = [token.text for token in tokens]
    places = [at for at, token in enumerate(tokens) if token.kind != "space"]
    texts = [*(tokens[at].text.upper() for at in places), "", "", ""]
    for index, at in enumerate(places):
        if tokens[at].kind != "name":
            continue
        first = last = index
        if texts[index - 1] == "(" and texts[index + 1] == ")":
            first, last = index - 1, index + 1
        if texts[first - 1] != "IN" or (texts[first - 3] == "(" and texts[first - 4] == "POSITION"):
            parts[at] = Parameter(tokens[at].text[1:]), False
            continue
        is_negated = texts[first - 2] == "NOT"
        start, end = places[first - 1 - is_negated], places[last] + 1
        parts[start:end] = [(Parameter(tokens[at].text[1:], is_list=True), is_negated), *[""] * (end - start - 1)]
    return Statement(parts, [token.text.upper() for token in tokens if token.kind == "word"])
