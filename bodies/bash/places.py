"""Parses a script with shfmt, and finds in its syntax tree what kind of place each placeholder stands in."""

import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from typing import Any, TypeAlias

from ...engine.errors import StepError
from ...engine.jsondata import decode

_SHELLS = frozenset({"sh", "bash", "dash", "ash", "ksh", "mksh", "zsh", "fish", "csh", "tcsh", "$SHELL", "$BASH"})
_PREFIXES = frozenset({"command", "builtin", "exec", "nohup", "sudo", "doas", "setsid", "env", "xargs"})
_WRAPPERS = _PREFIXES | {"timeout", "nice", "ionice", "stdbuf", "time", "chroot", "flock", "busybox", "sshpass"}
_CONTAINERS = frozenset({"docker", "podman", "kubectl"})
_TAKE_CODE_AFTER = {
    **dict.fromkeys(("su", "runuser", "flock", "script"), r"-[a-zA-Z]*c|--command"),
    **dict.fromkeys(("mapfile", "readarray"), r"-[a-z]*C"),
    "env": r"-[iv]*S|--split-string",
    "compgen": r"-[a-z]*[CWF]",
}
_ALL_CODE = frozenset({"eval", "alias", "watch"})
_TAKE_NAMES = frozenset({"let", "unset", "read", "getopts", "declare", "typeset", "local", "export", "readonly"})
_SSH_OPTION_WITH_VALUE = re.compile(r"-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]")
_SOURCES = frozenset({"source", "."})

PRINTERS = frozenset({"echo", "printf"})
NOTABLE = frozenset(
    {*_SHELLS, *_WRAPPERS, *_TAKE_CODE_AFTER, *_ALL_CODE, *_TAKE_NAMES, *_SOURCES, "trap", "ssh", "printf", "test"}
)
"""A command in which none of these words stands takes all its arguments as data."""
Node: TypeAlias = dict[str, Any]

_POSITIONS = frozenset({"Pos", "End", "ValuePos", "ValueEnd", "Position", "OpPos", "Left", "Right"})
_NUMERIC_TESTS = frozenset({"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v", "-R"})
_ARITHMETIC = frozenset({"ArithmExp", "ArithmCmd", "LetClause", "CStyleLoop"})
_DEFAULTING = frozenset({"-", ":-", "+", ":+", "=", ":=", "?", ":?"})
_INTEGER_VARIABLES = frozenset({"RANDOM", "SRANDOM", "OPTIND", "HISTCMD", "SECONDS"})
_BRACE_RANGE = re.compile(r"\{\w+\.\.[\w.-]+\}")
_USE_ENV = 'Pass the value in `env`, and write "$NAME" there'


@dataclass(frozen=True)
class Reading:
    """How a command reads some of its words, by position."""

    program: str
    code: Sequence[int] = ()
    arithmetic: Sequence[int] = ()
    """Variable names count, since bash evaluates a subscript in one."""
    script_file: Sequence[int] = ()
    runs_stdin: bool = False


def program_positions(words: Sequence[str]) -> Iterator[int]:
    """The words that certainly name a program."""
    for position, word in enumerate(words):
        if "=" not in word or position == 0:
            yield position
        if _name(word) not in _PREFIXES:
            return


def readings(words: Sequence[str]) -> Iterator[Reading]:
    """Wrappers' options are too many to know, so behind a wrapper any word may be the program."""
    first = _name(words[0])
    seen = set()
    for position, name in enumerate(map(_name, words)):
        if name not in NOTABLE and name != "[":
            continue
        is_program = position == 0 or first in _WRAPPERS
        if name in _SHELLS and first not in (*PRINTERS, "grep"):
            reading = _shell(name, words, position + 1)
            if reading.code or is_program or first in _CONTAINERS or first == "ssh":
                yield reading
        elif is_program and name not in seen:
            seen.add(name)
            yield _other(name, words, range(position + 1, len(words)))


def _name(word: str) -> str:
    return word.rpartition("/")[2]


def _shell(name: str, words: Sequence[str], position: int) -> Reading:
    flags = ""
    while position < len(words) and (word := words[position]).startswith(("-", "+")):
        short = "" if word.startswith("--") else word
        flags += short
        position += 2 if short.endswith(("o", "O")) or word in ("--rcfile", "--init-file") else 1
    operand = range(position, min(position + 1, len(words)))
    if "c" in flags:
        return Reading(f"{name} -c", code=operand)
    from_stdin = "s" in flags or not operand or words[position] == "/dev/stdin"
    return Reading(name, script_file=operand, runs_stdin=from_stdin)


def _other(name: str, words: Sequence[str], rest: range) -> Reading:
    if name in _ALL_CODE:
        return Reading(name, code=rest)
    if name == "trap":
        return Reading(name, code=[at for at in rest if words[at] != "--"][:1])
    if name in _SOURCES:
        return Reading(name, script_file=rest[:1], runs_stdin=any(words[at] == "/dev/stdin" for at in rest[:1]))
    if name == "ssh":
        operands = _operands(words, rest, _SSH_OPTION_WITH_VALUE)
        return Reading(name, code=operands[1:], runs_stdin=len(operands) == 1)
    if name in _TAKE_CODE_AFTER:
        option = re.compile(_TAKE_CODE_AFTER[name])
        code = [at for at in rest if option.fullmatch(words[at - 1]) or option.match(words[at])]
        return Reading(name, code=code, runs_stdin=name in ("su", "runuser") and not code)
    if name in ("sudo", "doas"):
        operands = _operands(words, rest, re.compile(r"-[a-zA-Z]*[ug]"))
        return Reading(name, runs_stdin=not operands and any(words[at] in ("-s", "-i", "-iu") for at in rest))
    if name == "read":
        return Reading(name, arithmetic=_operands(words, rest, re.compile(r"-[ers]*[dinNptu]")))
    if name == "getopts":
        return Reading(name, arithmetic=rest[1:2])
    if name in _TAKE_NAMES:
        return Reading(name, arithmetic=rest)
    if name in ("printf", "test", "["):
        options = rest[:2] if name == "printf" else rest
        return Reading(name, arithmetic=[at for at in options if words[at - 1] == "-v" or words[at].startswith("-v")])
    return Reading(name)


def _operands(words: Sequence[str], rest: range, option_with_value: re.Pattern[str]) -> list[int]:
    return [at for at in rest if not words[at].startswith("-") and not option_with_value.fullmatch(words[at - 1])]


class ScriptError(StepError):
    """The script is wrong as it is written, whatever the values."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(f"{message} {remedy}".rstrip(), retry=False)
        self.message = message
        self.remedy = remedy


@cache
def bash_path() -> str:
    if path := shutil.which("bash"):
        return path
    raise ScriptError("bash is not on the PATH.", "Install it.")


def check_syntax(script: str) -> None:
    """Bash has the last word: shfmt takes a bare key such as `map[a.b]` for bad arithmetic."""
    try:
        _shfmt(script)
    except ScriptError:
        argv = [bash_path(), "-n", "-O", "extglob"]
        done = subprocess.run(argv, input=script.encode(), env={}, capture_output=True, check=False)
        if done.returncode or done.stderr:
            raise


def parse(script: str) -> Node:
    try:
        tree: Node = decode(_shfmt(script, "--to-json"))
    except RecursionError:
        raise ScriptError("The script is nested too deeply.", "Move it to a file, listed in `files`.") from None
    return tree


def children(node: Node) -> Iterator[tuple[str, Node]]:
    for field, value in node.items():
        if field not in _POSITIONS:
            for child in value if isinstance(value, list) else (value,):
                if isinstance(child, dict):
                    yield field, child


def descendants(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(child for _, child in children(current))


def spelling(word: Node) -> str:
    """A word without its quotes. A variable reads as `$NAME`, and any other expansion as `$`."""
    match word.get("Type"):
        case "Lit":
            return str(word["Value"]).replace("\\", "")
        case "SglQuoted":
            return str(word.get("Value", ""))
        case None | "Word" | "DblQuoted":
            return "".join(map(spelling, word.get("Parts", ())))
    return f"${word.get('Param', {}).get('Value', '')}"


def _shfmt(script: str, *options: str) -> bytes:
    done = subprocess.run([_binary(), "-ln=bash", *options], input=script.encode(), capture_output=True, check=False)
    if done.returncode:
        cause = re.sub(r"^(?:<standard input>:)?(\d+):\d+:", r"line \1:", done.stderr.decode(errors="replace").strip())
        remedy = 'If this is an array\'s key, quote it: map["a.b"].' if "arithmetic" in cause else ""
        raise ScriptError(f"The script does not parse: {cause}.", remedy)
    return done.stdout


@cache
def _binary() -> str:
    from importlib.metadata import files

    return next(str(file.locate()) for file in files("shfmt-py") or () if file.name == "shfmt")


class Quoting(Enum):
    BARE = auto()
    DOUBLE = auto()
    """Also a here-document."""
    SINGLE = auto()
    DOLLAR_SINGLE = auto()
    VERBATIM = auto()
    """A here-document with a quoted delimiter."""
    COMMENT = auto()


@dataclass(frozen=True)
class Refusal:
    where: str
    remedy: str = f"{_USE_ENV}."


@dataclass(frozen=True)
class Place:
    quoting: Quoting = Quoting.BARE
    integer: bool = False
    backticks: int = 0
    after_dollar: bool = False
    quotes_are_text: bool = False
    """In "${x:-'…'}", bash keeps the single quotes as text."""
    document: Node | None = None
    """The redirection, for `Quoting.VERBATIM`."""
    unsafe: Refusal | None = None
    """A value could run as code here. The author's own constants may stand here."""
    impossible: Refusal | None = None
    """No variable can stand here."""


def find_places(tree: Node, marker: re.Pattern[str]) -> dict[int, Place]:
    """The place of each marker, by the number that `marker` captures."""
    return _PlaceFinder(tree, marker).places()


def _as_code(program: str) -> Refusal:
    where = f"text that `{program}` runs as code"
    if program == "ssh":
        return Refusal(where, 'Pass the value in `env`, and quote it for the other side with $(printf %q "$NAME").')
    return Refusal(where, f"{_USE_ENV}, inside single quotes.")


def _words(call: Node) -> list[str]:
    return [spelling(word) for word in call.get("Args", ())] if call.get("Type") == "CallExpr" else []


def _flags(declaration: Node) -> str:
    words = (spelling(item["Value"]) for item in declaration.get("Args", ()) if "Name" not in item)
    return "".join(word for word in words if word.startswith("-"))


def _is_quoted(delimiter: Node) -> bool:
    return any(part["Type"] != "Lit" or "\\" in part["Value"] for part in delimiter["Parts"])


def _stdin_runner(statement: Node) -> str | None:
    words = _words(statement.get("Cmd", {}))
    return next((reading.program for reading in readings(words) if reading.runs_stdin), None) if words else None


def _texts_written(statement: Node) -> Iterator[Node]:
    """What the commands in a statement spell out: their here-documents, and the arguments of `echo`."""
    for node in descendants(statement):
        if node.get("Op") in ("<<", "<<-", "<<<") or next(iter(_words(node)), "") in PRINTERS:
            yield node


class _PlaceFinder:
    def __init__(self, tree: Node, marker: re.Pattern[str]) -> None:
        self._tree = tree
        self._marker = marker
        # What a command says about a node further down, by the node's id.
        self._unsafe: dict[int, Refusal] = {}
        self._integer: set[int] = set()
        self._integer_names = set(_INTEGER_VARIABLES)
        for node in descendants(tree):
            if node.get("Type") == "DeclClause" and "i" in _flags(node):
                self._integer_names.update(item["Name"]["Value"] for item in node["Args"] if "Name" in item)

    def places(self) -> dict[int, Place]:
        found: dict[int, Place] = {}
        pending = [(self._tree, Place())]
        while pending:
            node, place = pending.pop()
            place = self._enter(node, place)
            text = node.get("Value", node.get("Text"))
            if isinstance(text, str):
                found.update(self._in_text(text, place))
            pending.extend((child, self._descend(node, field, place)) for field, child in children(node))
        return found

    def _in_text(self, text: str, place: Place) -> Iterator[tuple[int, Place]]:
        if place.quoting is Quoting.BARE and any(map(self._marker.search, _BRACE_RANGE.findall(text))):
            place = replace(place, impossible=Refusal("a range in braces", "Use `seq`, or `for ((...))`."))
        for match in self._marker.finditer(text):
            yield int(match[1]), replace(place, after_dollar=place.after_dollar and match.start() == 0)

    def _enter(self, node: Node, place: Place) -> Place:
        if id(node) in self._unsafe:
            place = replace(place, unsafe=self._unsafe[id(node)])
        kind = node.get("Type")
        if id(node) in self._integer or kind in _ARITHMETIC:
            place = replace(place, integer=True)
        match kind:
            case "CmdSubst" | "ProcSubst":
                return Place(backticks=place.backticks + node.get("Backquotes", False), unsafe=place.unsafe)
            case "DblQuoted" | "SglQuoted" if node.get("Dollar") and place.quotes_are_text:
                # Bash reads these one way in double quotes, and another in a here-document.
                return replace(place, impossible=Refusal("$'…' or $\"…\" in a quoted ${x:-…}", "Drop those quotes."))
            case "DblQuoted":
                return replace(place, quoting=Quoting.DOUBLE)
            case "SglQuoted" if not place.quotes_are_text:
                return replace(place, quoting=Quoting.DOLLAR_SINGLE if node.get("Dollar") else Quoting.SINGLE)
            case "ExtGlob" if re.search(r"""['"`$]""", node["Pattern"]["Value"]):
                return replace(place, impossible=Refusal("an extended pattern that has quotes or expansions"))
            case "BinaryTest" | "UnaryTest" if node["Op"] in _NUMERIC_TESTS:
                return replace(place, integer=True)
            case "CallExpr" if "Args" in node:
                self._note_call(node)
            case "DeclClause":
                self._note_declaration(node)
            case "BinaryCmd" if node["Op"] in ("|", "|&") and (program := _stdin_runner(node["Y"])):
                self._refuse_texts(node["X"], program)
            case None if "Hash" in node:
                return Place(Quoting.COMMENT)
            case None if "Redirs" in node and (program := _stdin_runner(node)):
                for redirection in node["Redirs"]:
                    self._refuse_texts(redirection, program)
        return place

    def _descend(self, node: Node, field: str, place: Place) -> Place:
        match field:
            case "Index" | "Slice":
                return replace(place, integer=True)
            case "Param" if node.get("Short"):
                return replace(place, after_dollar=True)
            case "Param" | "Name" | "N":
                return replace(place, impossible=Refusal("the name of a variable or function", "Write the name out."))
            case "Exp" | "Repl":
                in_text = place.quoting is Quoting.DOUBLE or place.quotes_are_text
                defaulting = node[field].get("Op") in _DEFAULTING
                return replace(place, quoting=Quoting.BARE, quotes_are_text=in_text and defaulting)
            case "Value" | "Array" if node.get("Name", {}).get("Value") in self._integer_names:
                return replace(place, integer=True)
            case "Word" if node.get("Op") in ("<<", "<<-"):
                return replace(place, impossible=Refusal("a here-document's delimiter", "Write the delimiter out."))
            case "Word" if node.get("Op") in (">&", "<&"):
                # Bash expands this word a second time if it is no number.
                return replace(place, integer=True)
            case "Hdoc" if not _is_quoted(node["Word"]):
                return replace(place, quoting=Quoting.DOUBLE)
            case "Hdoc" if place.backticks:
                return replace(place, impossible=Refusal("a quoted here-document inside backticks", "Use $(...)."))
            case "Hdoc":
                return replace(place, quoting=Quoting.VERBATIM, document=node)
        return place

    def _note_call(self, call: Node) -> None:
        nodes, words = call["Args"], _words(call)
        for at in program_positions(words):
            if "/" not in words[at] and self._marker.search(words[at]):
                self._unsafe[id(nodes[at])] = Refusal("the name of a command")
        if words[0] == "printf" and len(words) > 2 and self._marker.match(words[1]):
            # A value that starts with -v would name a variable, subscript and all.
            self._unsafe[id(nodes[1])] = Refusal("the format of `printf`", "Put %s there, and the placeholder after.")
        for reading in readings(words):
            self._unsafe.update((id(nodes[at]), _as_code(reading.program)) for at in reading.code)
            self._integer.update(id(nodes[at]) for at in reading.arithmetic)
            for at in reading.script_file:
                if nodes[at]["Parts"][0]["Type"] == "ProcSubst":
                    self._refuse_texts(nodes[at], reading.program)

    def _note_declaration(self, declaration: Node) -> None:
        flags = _flags(declaration)
        variant = declaration["Variant"]["Value"]
        for item in declaration.get("Args", ()):
            if "Value" not in item:
                continue
            if "Name" not in item:
                name, equals, _ = spelling(item["Value"]).partition("=")
                if "i" in flags:
                    self._integer.add(id(item))
                if not equals or self._marker.search(name):
                    self._unsafe[id(item)] = Refusal(f"a name or option of `{variant}`", "Write the name out.")
            if set(flags) & set("aAn"):
                self._unsafe[id(item)] = Refusal(f"text that `{variant} {flags}` parses", "Write it as NAME=(...).")

    def _refuse_texts(self, node: Node, program: str) -> None:
        self._unsafe.update((id(text), _as_code(program)) for text in _texts_written(node))
