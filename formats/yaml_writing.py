"""Writes YAML 1.2 that reads back as the same data, with scripts and prompts as blocks."""

import re

import yaml
from yamlcore import CoreDumper

from ..engine.jsondata import Json

_OTHER_LINE_BREAK = re.compile("[\x85\u2028\u2029]")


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
