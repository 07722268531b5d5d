"""Finds the definitions in files of a git repository.

It is a program of its own, since a parser holds the interpreter's lock and cannot be stopped. It takes a JSON list
of [path, blob] on stdin, and prints a list with the symbols of each.
"""

import json
import subprocess
import sys
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple

import tree_sitter

from .languages import Language, language_of

_LONGEST = 200
_HOLD_METHODS = ("class", "struct", "interface", "impl")


class Symbol(NamedTuple):
    name: str
    kind: str
    parent: str | None
    line: int
    end_line: int
    signature: str


@cache
def _tools(language: Language) -> tuple[tree_sitter.Parser, tree_sitter.Query]:
    grammar = tree_sitter.Language(resolve_name(language.grammar)())
    return tree_sitter.Parser(grammar), tree_sitter.Query(grammar, language.query)


def symbols_in(source: bytes, language: Language) -> list[Symbol]:
    parser, query = _tools(language)
    found: dict[tuple[int, int], tuple[int, str, tree_sitter.Node, tree_sitter.Node]] = {}
    owners: dict[int, tree_sitter.Node] = {}
    # Where two patterns find one name, the earlier says what it is.
    for pattern, captures in tree_sitter.QueryCursor(query).matches(parser.parse(source).root_node):
        names = captures.pop("name")
        for receiver in captures.pop("owner", ()):
            owners[names[0].start_byte] = receiver
        [(kind, [node])] = captures.items()
        for name in names:
            place = node.start_byte, name.start_byte
            if place not in found or pattern < found[place][0]:
                found[place] = pattern, kind, node, name

    def text(start: int, end: int) -> str:
        line = source[start : min(end, start + _LONGEST)].partition(b"\n")[0]
        return line.decode(errors="replace").replace("\0", "").strip()

    symbols: list[Symbol] = []
    around: list[tuple[int, Symbol]] = []
    for (start, _), (_, kind, node, name) in sorted(found.items()):
        while around and around[-1][0] <= start:
            around.pop()
        outer = around[-1][1] if around else None
        scope, _, own = text(name.start_byte, name.end_byte).rpartition("::")
        if owner := owners.get(name.start_byte):
            scope = text(owner.start_byte, owner.end_byte).lstrip("*").partition("[")[0]
        if kind == "function" and (scope or (outer and outer.kind in _HOLD_METHODS)):
            kind = "method"
        row, column = name.start_point
        signature = text(max(start, name.start_byte - min(column, _LONGEST // 2)), node.end_byte)
        symbol = Symbol(own, kind, scope or (outer.name if outer else None), row + 1, node.end_point[0] + 1, signature)
        around.append((node.end_byte, symbol))
        if own and kind != "impl":
            symbols.append(symbol)
    return symbols


def main() -> None:
    files = json.load(sys.stdin)
    asked = "".join(f"{blob}\n" for _, blob in files).encode()
    blobs = subprocess.run(["git", "cat-file", "--batch"], input=asked, stdout=subprocess.PIPE, check=True).stdout
    answers, at = [], 0
    for path, _ in files:
        start = blobs.index(b"\n", at) + 1
        end = start + int(blobs[at:start].split()[2])
        language = language_of(path)
        answers.append(symbols_in(blobs[start:end], language) if language else [])
        at = end + 1
    json.dump(answers, sys.stdout)


if __name__ == "__main__":
    main()
