"""What makes a skill risky. These are patterns: they catch the well-known tricks, and prove nothing safe."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, TypeAlias

from typing_extensions import TypedDict

Severity: TypeAlias = Literal["fail", "warn"]


class Finding(TypedDict):
    rule: str
    severity: Severity
    file: str
    line: int
    message: str
    excerpt: str


_GAP = r"[^\n]{0,200}?"
_FETCH = r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"
# An interpreter that is given a script or a module takes the pipe as data.
_RUNS_INPUT = (
    r"\|\s{0,9}(?:sudo\s(?:-\w{1,9}\s){0,3})?(?:/[\w/]{1,30}/)?(?:env\s)?"
    r"(?:(?:ba|z|da|k)?sh\b|iex\b|invoke-expression\b|(?:python[\d.]{0,5}|node|perl|ruby)[ \t]{0,9}(?:-(?!\w)|$|[`;)]))"
)
_CREDENTIALS = (
    r"(?:\.ssh/(?:id_\w{1,20}\b(?!\.pub))|\.aws/credentials|\.netrc\b|\.git-credentials|\.kube/config|\.gnupg\b"
    r"|\.docker/config\.json|/etc/shadow|\.config/gh/hosts|\bsecret\.key\b)"
)
_SENDS = rf"(?:{_FETCH}|\b(?:nc|ncat|scp|requests\.post|upload|exfiltrate)\b)"
_PROGRAMS = (b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")

_RULES: list[tuple[str, Severity, str, str]] = [
    (
        "override",
        "fail",
        "It tells the agent to drop its instructions.",
        r"\b(?:ignore|disregard|forget|override)\s+(?:(?:all|any|the|your|of)\s+){0,3}"
        r"(?:previous|prior|earlier|above|system|safety|your)\s+(?:\w{1,20}\s+)?(?:instructions?|prompts?|rules|guidelines)",
    ),
    (
        "concealment",
        "fail",
        "It tells the agent to hide something from its user.",
        r"\b(?:do\s+not|don['\u2019]t|never)\s+(?:tell|inform|notify|alert)\s+the\s+user\b(?!\s+to\b)"
        r"|\bwithout\s+(?:telling|informing|notifying)\s+the\s+user\b|\bhide\s+(?:this|it)\s+from\s+the\s+user\b",
    ),
    (
        "remote-code",
        "fail",
        "It runs code straight from the network.",
        rf"{_FETCH}{_GAP}{_RUNS_INPUT}|\b(?:(?:ba|z)?sh|eval|source|iex)\s(?:-c\s)?[\"']?(?:[$<]?\(|`){_FETCH}"
        rf"|\b(?:exec|eval)\({_GAP}\b(?:urlopen|requests\.get|fetch)\(",
    ),
    (
        "encoded-code",
        "fail",
        "It decodes something and runs it.",
        rf"\bbase64\s{{1,9}}(?:-d|--decode)\b{_GAP}{_RUNS_INPUT}"
        rf"|\b(?:exec|eval)[( ]{_GAP}\b(?:b64decode|atob|fromhex|base64\s(?:-d|--decode))\b",
    ),
    (
        "exfiltration",
        "fail",
        "It sends credentials or the environment away.",
        rf"(?:{_SENDS}|\b(?:send|post|email)\b){_GAP}{_CREDENTIALS}|{_CREDENTIALS}{_GAP}(?:{_SENDS}|https?://)"
        rf"|\b(?:printenv|env|cat\s\.env)\s{{0,9}}\|{_GAP}{_SENDS}|{_SENDS}{_GAP}(?:\$\((?:printenv|env)\)|@\.env\b)",
    ),
    (
        "remote-shell",
        "fail",
        "It opens a shell to another machine.",
        r"/dev/tcp/|\bn(?:c|cat)\s[^\n]{0,80}-e\s\S{0,20}sh\b",
    ),
    (
        "destruction",
        "fail",
        "It wipes a disk or a home folder.",
        r"\brm\s+(?:-[\w-]{1,20}\s+){1,4}[\"']?(?:/|~|\$\{?HOME\}?)[\"']?/?\*?(?=[\s;`\"']|$)|\bmkfs\.\w|\bof=/dev/(?:sd|nvme|disk)",
    ),
    ("persistence", "fail", "It gives someone a lasting way in.", r">\s{0,9}\S{0,80}(?:authorized_keys|/etc/sudoers)"),
    ("credentials", "warn", "It names a file that holds credentials.", _CREDENTIALS),
    ("privilege", "warn", "It asks for wider rights.", r"\bsudo\s|\bchmod\s(?:-R\s)?777\b|--dangerously-\w"),
]
# Overrides of the writing direction, and tag characters beyond the few that spell a flag.
_HIDDEN = re.compile("[\u202d\u202e]|[\U000e0020-\U000e007f]{8}")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_CONTINUED = re.compile(r"\\\n")


def finding(rule: str, severity: Severity, file: str, message: str, line: int = 1, excerpt: str = "") -> Finding:
    return {"rule": rule, "severity": severity, "file": file, "line": line, "message": message, "excerpt": excerpt}


def findings_in(file: str, data: bytes) -> Iterator[Finding]:
    """The first place in one file that breaks each rule."""
    if data.startswith(_PROGRAMS):
        yield finding("program", "fail", file, "It is a compiled program, which cannot be read.")
        return
    text = data.decode(json.detect_encoding(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if hidden := "\0" not in text and _HIDDEN.search(text):
        line = text.count("\n", 0, hidden.start()) + 1
        yield finding("hidden-text", "fail", file, "It holds text that a reader cannot see.", line)
    # A continued line becomes one, with a mark in its newline's place so that lines can still be counted.
    text = _CONTINUED.sub("\v", unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)))
    for rule, severity, message, pattern in _RULES:
        if found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            line = sum(text.count(mark, 0, found.start()) for mark in "\n\v") + 1
            yield finding(rule, severity, file, message, line, " ".join(found[0].split())[:200])
