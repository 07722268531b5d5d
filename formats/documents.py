"""From the bytes of a YAML or JSON file to plain data that knows its lines. Imports nothing heavy."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..engine.errors import Fault, InvalidPipeline, Location, TooLarge
from ..engine.limits import MB, PIPELINE_BYTES
from .json_text import json_outline, read_json
from .outline import Outline

# `{id: tidy}` is YAML; a quoted key or a // comment there means JSON, which is told of its faults in JSON's terms.
_LOOKS_LIKE_JSON = re.compile(r'\s*+(?:/[/*]|(?:\[\s*+)?\{\s*+(?:"|/[/*]))')


@dataclass(frozen=True)
class Document:
    data: Any
    outline: Callable[[], Outline]
    spellings: Mapping[Location, str] = field(default_factory=dict)
    """YAML's numbers that do not read back as they were typed, such as 3.10 and 0755."""

    def line_of(self, location: Location) -> int:
        """The line of the place named, from 1; where the file does not have it, of the nearest place above."""
        outline = self.outline()
        for part in location:
            if part not in outline.children:
                break
            outline = outline.children[part]
        return outline.line


def load_document(source: bytes) -> Document:
    """Raises TooLarge, or InvalidPipeline with faults that have lines."""
    return parse_document(text_of(source))


def text_of(source: bytes) -> str:
    """Raises TooLarge or InvalidPipeline."""
    if len(source) > PIPELINE_BYTES:
        raise TooLarge(f"The pipeline file is larger than the limit of {PIPELINE_BYTES // MB} MB.")
    return decoded(source)


def decoded(source: bytes) -> str:
    """Raises InvalidPipeline."""
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = (
            f"The file is not valid {error.encoding.upper()}: it holds the byte 0x{error.object[error.start]:02X}."
        )
        raise InvalidPipeline([Fault((), message, "Save it as UTF-8.", line=line)]) from None


def parse_document(text: str) -> Document:
    """Raises InvalidPipeline."""
    if _LOOKS_LIKE_JSON.match(text):
        return Document(read_json(text), json_outline(text))

    from .yaml_text import read_yaml

    data, outline, spellings = read_yaml(text)
    return Document(data, lambda: outline, spellings)
