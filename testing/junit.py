"""Results as JUnit XML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Outcome(NamedTuple):
    name: str
    seconds: float
    problems: list[str]
    output: str = ""


def write_junit(path: Path, by_file: Mapping[str, list[Outcome]]) -> None:
    root = ElementTree.Element("testsuites")
    for name, results in by_file.items():
        failures = sum(bool(result.problems) for result in results)
        suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(results)), failures=str(failures))
        for result in results:
            about = {"classname": name, "name": _clean(result.name), "time": f"{result.seconds:.4f}"}
            case = ElementTree.SubElement(suite, "testcase", about)
            if result.problems:
                failure = ElementTree.SubElement(case, "failure", message=_clean(result.problems[0]))
                failure.text = _clean("\n".join(result.problems))
            if result.output:
                ElementTree.SubElement(case, "system-out").text = _clean(result.output)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
