"""Verdicts as JUnit XML, which CI services read."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from .playing import Verdict

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit(path: Path, results: Mapping[str, list[Verdict]]) -> None:
    root = ElementTree.Element("testsuites")
    for name, verdicts in results.items():
        failures = sum(bool(verdict.problems) for verdict in verdicts)
        suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(verdicts)), failures=str(failures))
        for verdict in verdicts:
            about = {"classname": name, "name": _clean(verdict.case.name), "time": f"{verdict.seconds:.4f}"}
            case = ElementTree.SubElement(suite, "testcase", about)
            if verdict.problems:
                failure = ElementTree.SubElement(case, "failure", message=_clean(verdict.problems[0]))
                failure.text = _clean("\n".join(verdict.problems))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text)
