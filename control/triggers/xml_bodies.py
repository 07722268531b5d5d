"""An XML body as Activepieces gives it to a flow: elements become fields, and attributes are left out."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from ...engine.jsondata import Json, normalise, parse
from ...engine.limits import JSON_DEPTH

XML_TYPES = ("application/xml", "text/xml", "application/rss+xml")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_MOST_DIGITS = 15


@dataclass
class _Element:
    children: dict[str, list[Json]] = field(default_factory=dict)
    texts: list[list[str]] = field(default_factory=lambda: [[]])
    """Each stretch between its children, in the pieces that the parser hands over."""

    def add(self, name: str, value: Json) -> None:
        self.children.setdefault(name, []).append(value)
        if self.texts[-1]:
            self.texts.append([])

    def value(self) -> Json:
        text = "".join("".join(pieces).strip() for pieces in self.texts)
        fields = {name: values[0] if len(values) == 1 else values for name, values in self.children.items()}
        return fields | ({"#text": _typed(text)} if text else {}) if fields else _typed(text)


def _typed(text: str) -> Json:
    """Activepieces also makes numbers of `01234`, `+1555` and `0x1F`, which loses how they were written."""
    is_number = _NUMBER.fullmatch(text) and sum(map(str.isdigit, text)) <= _MOST_DIGITS
    return parse(text) if is_number or text in ("true", "false") else text


def xml_fields(body: bytes, charset: str | None) -> Json:
    """Raises ValueError with the cause."""
    open_elements = [_Element()]

    def start(*_: object) -> None:
        if len(open_elements) > JSON_DEPTH:
            raise ValueError(f"it is nested deeper than the limit of {JSON_DEPTH} levels")
        open_elements.append(_Element())

    def end(name: str) -> None:
        value = open_elements.pop().value()
        open_elements[-1].add(name, value)

    def doctype(_name: str, _system: str | None, _public: str | None, has_declarations: int) -> None:
        # Entities and attributes' defaults can expand without limit. Expat fetches no DTD that is only named.
        if has_declarations:
            raise ValueError("its DOCTYPE has declarations of its own, such as entities, which are not read")

    parser = expat.ParserCreate(charset)
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = start, end, doctype
    parser.CharacterDataHandler = lambda text: open_elements[-1].texts[-1].append(text)
    parser.SkippedEntityHandler = lambda name, _: open_elements[-1].texts[-1].append(f"&{name};")
    parser.XmlDeclHandler = lambda *_: open_elements[-1].add("?xml", "")
    parser.ProcessingInstructionHandler = lambda name, _: open_elements[-1].add(f"?{name}", "")
    try:
        parser.Parse(body.lstrip(), True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(str(error)) from None
    return normalise(open_elements[0].value())[0]
