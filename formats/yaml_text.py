"""Reads YAML 1.2 from the C parser's events, and writes YAML that reads back as the same data.

PyYAML's own composer recurses in C, so deep nesting would crash it, and it knows no limit on aliases.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, cast

import yaml
from yamlcore import CCoreLoader, CoreDumper

from ..engine.errors import Fault, InvalidPipeline, Location
from ..engine.jsondata import Json, number_text
from ..engine.limits import JSON_DEPTH, MB, MOST_FAULTS, PIPELINE_BYTES
from .outline import Outline, repeated_key, too_deep, unfit_number

_CORE = "tag:yaml.org,2002:"
_TEXT = f"{_CORE}str"
_NO_CHILDREN = Outline(0).children
_QUOTE_TEMPLATE = 'Put the whole value in quotes, as in "{{ name }}": YAML reads a bare { as the start of a map.'
_BARE_TEMPLATE = re.compile(r"""(?:^\s*-|^[^"']*[:\[,])\s*\{[{%]|^[^"']*[\[{][^"']*\{\{""")
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
_OTHER_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


class _Value(NamedTuple):
    data: Any
    children: Any
    size: int
    """About the bytes that it would take with its aliases written out."""
    height: int
    spelling: str | None = None


@dataclass(slots=True)
class _Container:
    data: Any
    line: int
    anchor: str | None = None
    size_before: int = 0
    children: dict[str | int, Outline] = field(default_factory=dict)
    height: int = 1
    key: str | None = None
    key_line: int = 0
    merging: bool = False
    merged: list[_Value] = field(default_factory=list)

    @property
    def wants_key(self) -> bool:
        return self.key is None and type(self.data) is dict


def read_yaml(text: str) -> tuple[Any, Outline, dict[Location, str]]:
    """The data, its lines, and the numbers that it spells otherwise than text would. Raises InvalidPipeline."""
    builder = _Builder(text)
    try:
        data, outline = builder.build()
        return data, outline, dict(_spellings(outline, ())) if builder.has_spellings else {}
    except yaml.MarkedYAMLError as error:
        fault = _syntax_fault(error, text)
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        message = f"The file holds the control character U+{error.character:04X}, which YAML does not allow."
        fault = Fault((), message, "Remove it, or write it as an escape inside double quotes.", line=line)
    # A bare template is noticed twice: as a map in a key, and by the parser.
    raise InvalidPipeline([*(found for found in builder.faults if found.line != fault.line), fault])


def _spellings(outline: Outline, place: Location) -> Iterator[tuple[Location, str]]:
    """From the outline, because that follows aliases and merges."""
    for key, child in outline.children.items():
        if child.spelling:
            yield (*place, key), child.spelling
        elif child.children:
            yield from _spellings(child, (*place, key))


class _Builder:
    def __init__(self, text: str) -> None:
        self.faults: list[Fault] = []
        self.has_spellings = False
        self._loader = CCoreLoader(text)
        self._top = _Container([], 1)
        self._open = [self._top]
        self._anchors: dict[str, _Value] = {}
        self._size = 0

    def build(self) -> tuple[Any, Outline]:
        while (event := self._loader.get_event()) is not None:
            if len(self.faults) >= MOST_FAULTS:
                raise InvalidPipeline(self.faults)
            kind, line = type(event), event.start_mark.line + 1
            if kind is yaml.ScalarEvent:
                self._scalar(event, line)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._start(event, line)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._end()
            elif kind is yaml.AliasEvent:
                self._alias(event.anchor, line)
        # A `---` with nothing after it is no second pipeline.
        documents = [(data, self._top.children[at]) for at, data in enumerate(self._top.data) if data is not None]
        if not documents:
            self._fault(1, "The file is empty.", "A pipeline needs an `id` and `steps`; its tests need `cases`.")
        elif len(documents) > 1:
            self._fault(documents[1][1].line, "A second YAML document starts here.", "Give each pipeline its own file.")
        if self.faults:
            raise InvalidPipeline(self.faults)
        return documents[0]

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> None:
        parent, size = self._open[-1], len(event.value) + 1
        self._size += size
        # JSON's keys are text, so `404:` and `true:` keep their spelling.
        data = event.value if parent.wants_key and event.tag is None else self._typed(event, line)
        spelling = None
        if parent.wants_key:
            parent.merging = event.value == "<<" and event.implicit[0]
        elif type(data) in (int, float) and event.tag is None and number_text(cast(float, data)) != event.value:
            spelling, self.has_spellings = event.value, True
        self._add(_Value(data, _NO_CHILDREN, size, 0, spelling), line, event.anchor)

    def _typed(self, event: yaml.ScalarEvent, line: int) -> Any:
        if event.tag == _TEXT:
            return event.value
        tag = self._loader.resolve(yaml.ScalarNode, event.value, (True, False) if event.tag else event.implicit)
        if event.tag and event.tag != tag:
            if (event.tag, tag) != (f"{_CORE}float", f"{_CORE}int"):
                self._refuse_tag(event.tag, line)
                return event.value
            tag = event.tag
        if tag == _TEXT:
            return event.value
        try:
            data = self._loader.yaml_constructors[tag](self._loader, yaml.ScalarNode(tag, event.value))
            # Spelling a whole number raises ValueError where it has more digits than Python converts.
            if math.isfinite(data) if isinstance(data, float) else str(data):
                return data
        except ValueError:
            pass
        self.faults.append(unfit_number(event.value, line))
        return event.value

    def _start(self, event: yaml.CollectionStartEvent, line: int) -> None:
        is_map = isinstance(event, yaml.MappingStartEvent)
        if event.tag not in (None, _CORE + ("map" if is_map else "seq")):
            self._refuse_tag(str(event.tag), line)
        if len(self._open) > JSON_DEPTH:
            self._stop(too_deep(line))
        self._anchors.pop(event.anchor or "", None)
        self._open.append(_Container({} if is_map else [], line, event.anchor, self._size))
        self._size += 2

    def _end(self) -> None:
        done = self._open.pop()
        for source in done.merged:
            for key, item in source.data.items():
                if key not in done.data:
                    done.data[key], done.children[key] = item, source.children[key]
        self._add(_Value(done.data, done.children, self._size - done.size_before, done.height), done.line, done.anchor)

    def _alias(self, anchor: str, line: int) -> None:
        value = self._anchors.get(anchor)
        if value is None:
            remedy = f"Set &{anchor} on an earlier value, or put this one in quotes if it is text."
            self._fault(line, f"The alias *{anchor} names no value that ends above it.", remedy)
            value = _Value(anchor, _NO_CHILDREN, 1, 0)
        self._size += value.size
        if self._size > PIPELINE_BYTES:
            message = f"Aliases expand the file past the limit of {PIPELINE_BYTES // MB} MB."
            self._stop(Fault((), message, "Use fewer or smaller aliases.", line=line))
        if len(self._open) - 1 + value.height > JSON_DEPTH:
            self._stop(too_deep(line))
        self._add(value, line, None)

    def _add(self, value: _Value, line: int, anchor: str | None) -> None:
        if anchor:
            self._anchors[anchor] = value
        parent = self._open[-1]
        if value.height >= parent.height:
            parent.height = value.height + 1
        if type(parent.data) is list:
            parent.children[len(parent.data)] = Outline(line, value.children, value.spelling)
            parent.data.append(value.data)
        elif parent.key is None:
            self._take_key(parent, value.data, line)
        else:
            if parent.merging:
                self._merge(parent, value)
            else:
                parent.data[parent.key] = value.data
                parent.children[parent.key] = Outline(parent.key_line, value.children, value.spelling)
            parent.key, parent.merging = None, False

    def _take_key(self, parent: _Container, key: Any, line: int) -> None:
        if isinstance(key, dict):
            self._fault(line, "A value that starts with {{ is not in quotes.", _QUOTE_TEMPLATE)
        elif not isinstance(key, str):
            self._fault(line, "A key here is not text.", "Put the key in quotes.")
        elif key in parent.children and not parent.merging:
            self.faults.append(repeated_key(key, line, parent.children[key].line))
        parent.key, parent.key_line = key if isinstance(key, str) else "", line

    def _merge(self, parent: _Container, value: _Value) -> None:
        sources = [value]
        if isinstance(value.data, list):
            sources = [_Value(item, value.children[at].children, 0, 0) for at, item in enumerate(value.data)]
        if all(isinstance(source.data, dict) for source in sources):
            parent.merged += sources
        else:
            self._fault(parent.key_line, "`<<` merges a map or a list of maps.", "Give it one, as in `<<: *defaults`.")

    def _refuse_tag(self, tag: str, line: int) -> None:
        message = f"YAML reads {tag.replace(_CORE, '!!')} as a tag, which this value cannot have."
        self._fault(line, message, "Remove it, or put the whole value in quotes if it is text.")

    def _fault(self, line: int, message: str, remedy: str) -> None:
        self.faults.append(Fault((), message, remedy, line=line))

    def _stop(self, fault: Fault) -> NoReturn:
        raise InvalidPipeline([*self.faults, fault])


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> Fault:
    lines = _LINE_BREAK.split(text)
    mark, problem = error.problem_mark, str(error.problem)
    # The parser notices these only further down, or at the end of the file.
    if error.context_mark and (problem.endswith(("end of stream", "expected ':'", "document indicator"))):
        mark = error.context_mark
    index, column = (min(mark.line, len(lines) - 1), mark.column) if mark else (0, 0)
    if "nesting depth" in problem:
        return too_deep(index + 1)
    line = lines[index][:1000]
    if "tab character" in problem or line[column : column + 1] == "\t":
        remedy = "Indent with spaces, not tabs."
    elif line.lstrip().startswith("```"):
        remedy = "Remove the Markdown fence (```) around it."
    elif _BARE_TEMPLATE.search(line):
        remedy = _QUOTE_TEMPLATE
    elif "alias" in str(error.context) or "anchor" in str(error.context) or "cannot start any token" in problem:
        remedy = "Put the value in quotes: YAML gives its first character a meaning of its own."
    elif spaced := [at + 1 for at in (index - 1, index) if at >= 0 and "\xa0" in lines[at]]:
        remedy = f"Line {spaced[0]} holds a no-break space: replace it with a plain one."
    elif "escape" in problem or "hexdecimal" in problem:
        remedy = "Inside double quotes a backslash starts an escape: double it, or use single quotes."
    elif "mapping values" in problem:
        remedy = "Check the indentation, and put a value that holds ': ' in quotes."
    elif error.context_mark and error.context_mark.line != index:
        remedy = f"Check the indentation, quotes and brackets from line {error.context_mark.line + 1} to here."
    else:
        remedy = "Check the indentation, quotes and brackets there."
    cause = " ".join(part for part in (problem, error.context) if part)
    return Fault((), f"The file is not valid YAML: {cause}.", remedy, line=index + 1)


def _text(dumper: yaml.representer.BaseRepresenter, text: str) -> yaml.ScalarNode:
    # A bare `<<` would merge, and only double quotes can escape the rarer line breaks.
    style = '"' if text == "<<" or _OTHER_LINE_BREAK.search(text) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


class _Dumper(CoreDumper):  # type: ignore[misc]
    def ignore_aliases(self, data: Json) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


_Dumper.add_representer(str, _text)


def write_yaml(data: Json) -> bytes:
    written: bytes = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120, encoding="utf-8")
    return written
