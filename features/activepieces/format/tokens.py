"""The `{{ }}` tokens in a flow's strings, and the variables that their JavaScript names."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ....engine.jsondata import Json
from .tree import text_slots

FORMULA = "ap-formula-v1::"

_BRACES = re.compile(r"\{\{|\}\}")
_WORD = re.compile(
    r"(?P<comment>//[^\n]*+|/\*.*?(?:\*/|\Z))|\?\?|\?\.(?!\d)|"
    r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|(?P<name>(?:[^\W\d]|\$)[\w$]*+)|\d[\w.]*+|=>|\.\.\.|\S""",
    re.S,
)
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+(`|\$\{)?", re.S)
_REGEX = re.compile(r"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\]|\\.)*+\]?)*+/?[a-z]*")
_BEFORE_A_REGEX = frozenset(
    ("", "=>", "${", "??", "...", *["return", "typeof", "void", "in", "of", "else", "case"], *"(,=:[!&|?{;+-*%<>~^")
)
_BEFORE_A_PARAMETER = frozenset(("(", ",", "{", "[", ":", "..."))
_SECRET = re.compile(r"""(connections|variables)(?:\[\s*(['"])(.+?)\2\s*\](.*)|\.([^.\[]+)(.*))""", re.S)


class Token(NamedTuple):
    start: int
    end: int
    source: str
    """What stands between the braces, trimmed."""


class SecretReference(NamedTuple):
    """`connections['id']` or `variables.name`."""

    kind: str
    name: str
    path: str
    bracketed: bool


class Variable(NamedTuple):
    name: str
    start: int
    end: int
    is_shorthand: bool
    """It is both key and value, as in `{step_1}`."""


def tokens_in(text: str) -> Iterator[Token]:
    """Pairs are counted and quotes get no special care. An unclosed token is plain text."""
    depth = start = 0
    for brace in _BRACES.finditer(text):
        if brace[0] == "{{":
            start = start if depth else brace.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield Token(start, brace.end(), text[start + 2 : brace.start()].strip())


def expressions_in(data: Json) -> Iterator[str]:
    return (token.source for slot in text_slots([data]) for token in tokens_in(slot.get()))


def secret_reference(source: str) -> SecretReference | None:
    if not (found := _SECRET.fullmatch(source)):
        return None
    bracketed = found[3] is not None
    name, path = found.group(3, 4) if bracketed else found.group(5, 6)
    return SecretReference(found[1], name, path, bracketed)


def secrets_in(data: Json) -> list[SecretReference]:
    return [found for source in expressions_in(data) if (found := secret_reference(source))]


def names_in(data: Json) -> set[str]:
    """The variables that the expressions in some JSON name."""
    sources = (source for source in expressions_in(data) if not secret_reference(source))
    return {variable.name for source in sources for variable in free_variables(source)}


def with_variables_replaced(text: str, replacement: Callable[[str], str | None]) -> str:
    """`replacement` gives a variable's new spelling, or None to leave it."""
    parts: list[str] = []
    done = 0
    for token in tokens_in(text):
        offset = token.start + 2
        for variable in free_variables(text[offset : token.end - 2]):
            if (spelling := replacement(variable.name)) is not None:
                key = f"{variable.name}: " if variable.is_shorthand else ""
                parts += (text[done : offset + variable.start], key, spelling)
                done = offset + variable.end
    return "".join((*parts, text[done:]))


def free_variables(source: str) -> Iterator[Variable]:
    """Leaves out property names, keys, string literals and the parameters of functions."""
    words = list(_words(source))
    texts = ["", *(word[0] for word in words), ""]
    parameters = _parameters(texts)
    brackets: list[str] = []
    bound: dict[str, int] = {}
    scopes: list[tuple[int, list[str]]] = []
    # For each `?` that awaits its `:`, how many brackets and scopes were open at it.
    conditions: list[tuple[int, int]] = []

    def leave_function() -> None:
        for name in scopes.pop()[1]:
            bound[name] -= 1

    for index, word in enumerate(words, 1):
        before, text, after = texts[index - 1 : index + 2]
        if text in (")", "]", "}", ",", ";"):
            # A function reaches to the end of the argument, the statement or the bracket that it stands in.
            while scopes and scopes[-1][0] >= len(brackets):
                leave_function()
            if text not in ",;" and brackets:
                brackets.pop()
        elif text == "?":
            conditions.append((len(brackets), len(scopes)))
        elif text == ":" and conditions and conditions[-1][0] == len(brackets):
            for _ in range(len(scopes) - conditions.pop()[1]):
                leave_function()
        if index in parameters:
            scopes.append((len(brackets), parameters[index]))
            for name in parameters[index]:
                bound[name] = bound.get(name, 0) + 1
        if text in ("(", "[", "{", "${"):
            brackets.append(text)
        elif word.lastgroup == "name" and before not in (".", "?.") and not bound.get(text):
            is_key = brackets[-1:] == ["{"] and before in ("{", ",")
            if not (is_key and after == ":"):
                yield Variable(text, word.start(), word.end(), is_key and after in (",", "}"))


def _parameters(texts: list[str]) -> dict[int, list[str]]:
    """The parameters of each function, by the word at which it begins."""
    found = {}
    opened: list[tuple[int, list[str]]] = []
    for index, text in enumerate(texts[:-1]):
        if text == "(":
            opened.append((index, []))
        elif text == ")" and opened:
            start, names = opened.pop()
            if texts[index + 1] == "=>" or "function" in texts[max(start - 2, 0) : start]:
                found[start] = names
        elif texts[index + 1] == "=>":
            found[index] = [text]
        elif opened and texts[index - 1] in _BEFORE_A_PARAMETER and texts[index + 1] != ":":
            opened[-1][1].append(text)
    return found


def _words(source: str) -> Iterator[re.Match[str]]:
    """Comments, the text of a template literal and the inside of a regular expression give no words."""
    braces: list[str] = []
    at, last = 0, ""
    while word := _WORD.search(source, at):
        if word.lastgroup == "comment":
            at = word.end()
            continue
        if word[0] == "/" and last in _BEFORE_A_REGEX:
            word = _REGEX.match(source, word.start()) or word
        at, last = word.end(), word[0]
        yield word
        if last == "{":
            braces.append(last)
        elif last == "`" or (last == "}" and braces and braces.pop() == "${"):
            literal = _TEMPLATE_TEXT.match(source, at)
            assert literal
            at = literal.end()
            if opening := literal[1] == "${" and re.compile(r"\$\{").match(source, at - 2):
                braces.append(last := "${")
                yield opening
