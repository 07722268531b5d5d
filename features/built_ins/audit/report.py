"""A scan in Markdown. Every finding comes from the scan; a model's words go only below one, as plain text."""

import re
from collections import Counter
from collections.abc import Iterator

from ....engine.jsondata import Json

_ADVISORY = re.compile(r"\b(?:CVE|GHSA|PYSEC|RUSTSEC|MAL|OSV|GO(?=-\d{4}-))(?:-[a-z0-9]+){2,3}", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*\[\]<>&|~@]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")


def report_of(scan: Json, explanations: Json = None) -> str:
    """`explanations` is None where no model was asked."""
    explained = _explained(scan["findings"], explanations)
    lines = [f"# Dependencies of {_plain(scan['repo'])}", "", _verdict(scan), ""]
    checked = f"{_count(scan['packages'], 'package')} in {_count(len(scan['files']), 'file')}"
    lines += [f"{scan['scanner']} checked {checked} at {scan['commit'][:12]}, against {scan['database']}."]
    for path in scan["ignoredConfigs"]:
        lines += ["", f"{_plain(path)} was not applied: a repository cannot silence its own audit."]
    if explanations is not None and (missing := len(scan["findings"]) - len(explained)):
        lines += ["", f"There is no explanation for {_count(missing, 'finding')}. All are listed."]
    if scan["notChecked"]:
        lines += ["", "## Not checked", ""]
        lines += [f"- {_plain(gap['path'])}: {_plain(gap['why'])}" for gap in scan["notChecked"]]
    if scan["findings"]:
        lines += ["", "## Findings"]
    for finding in scan["findings"]:
        lines += _section(finding, explained.get(finding["number"]))
    return "\n".join(lines)


def _verdict(scan: Json) -> str:
    gaps = "The audit is incomplete: see what was not checked."
    if not (findings := scan["findings"]):
        return f"**{gaps}** The rest has no known advisory." if scan["notChecked"] else "**No known advisories.**"
    counts = ", ".join(f"{count} {name}" for name, count in Counter(one["severity"] for one in findings).items())
    return f"**{_count(len(findings), 'finding')}:** {counts}." + (f" {gaps}" if scan["notChecked"] else "")


def _section(finding: Json, explanation: str | None) -> Iterator[str]:
    title = _plain(f"{finding['package']} {finding['version']}: {finding['id']}")
    yield from ("", f"### {finding['number']}. {title}", "")
    facts = {
        "Severity": finding["severity"] + ("" if finding["score"] is None else f" ({finding['score']})"),
        "Summary": finding["summary"],
        "Fixed in": ", ".join(finding["fixedIn"]) or "no known version",
        "Found in": ", ".join(finding["files"]),
        "Also known as": ", ".join(finding["aliases"]),
        "A model's explanation": explanation,
    }
    yield from (f"- {name}: {_plain(text)}" for name, text in facts.items() if text)


def _explained(findings: list[Json], explanations: Json) -> dict[int, str]:
    """Less those that are about no finding, or that name an advisory which the scan does not."""
    numbers = {one["number"] for one in findings}
    known = _advisories(" ".join(text for one in findings for text in (one["id"], one["summary"], *one["aliases"])))
    return {
        one["number"]: text
        for one in (explanations if isinstance(explanations, list) else ())
        if isinstance(one, dict) and isinstance(one.get("number"), int) and one["number"] in numbers
        if isinstance(text := one.get("explanation"), str) and text.strip() and _advisories(text) <= known
    }


def _advisories(text: str) -> set[str]:
    return {name.upper() for name in _ADVISORY.findall(text)}


def _plain(text: str) -> str:
    """On one line, and with no markup that could hide what follows."""
    shown = "".join(character for character in " ".join(text.split()) if character.isprintable())
    return _MARKUP.sub(r"\\\g<0>", shown)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
