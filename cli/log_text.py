"""What steps have written, as the command shows it. On a terminal an agent's commands and diffs stand out."""

import sys
from collections.abc import Iterable

from .output import Record, say, strip_control_codes

LOOKS = {"command": "bold", "added": "green", "removed": "red", "hunk": "cyan"}
_IN_A_DIFF = {"+": "added", "-": "removed", "@": "hunk"}
_WORD_FOR_WORD = ("command", "diff")


def lines_of(chunk: Record) -> list[tuple[str, str]]:
    """Each with its kind, which is `log` or one of `LOOKS`."""
    stream, text = chunk["stream"], chunk["text"]
    if stream in _WORD_FOR_WORD:
        # To drop a code here would hide a part of what the agent ran or wrote.
        text = text.replace("\x1b", r"\x1b")
    lines = strip_control_codes(text).removesuffix("\n").split("\n")
    if stream == "diff":
        return [("log" if at < 2 else _IN_A_DIFF.get(line[:1], "log"), line) for at, line in enumerate(lines)]
    return [("command" if stream == "command" else "log", line) for line in lines]


def print_chunks(chunks: Iterable[Record], *, labelled: bool) -> None:
    """A chunk may end in the middle of a line, which the same step's next chunk carries on."""
    unfinished = None
    for chunk in chunks:
        source = (chunk["seq"], chunk["attempt"], chunk["stream"])
        attempt = f" (attempt {chunk['attempt']})" if chunk["attempt"] > 1 else ""
        label = f"{chunk['path']}{attempt} │ " if labelled else ""
        lead = "" if unfinished == source else f"\n{label}" if unfinished else label
        lines, ends_line = lines_of(chunk), chunk["text"].endswith(("\n", "\r"))
        if chunk["stream"] in _WORD_FOR_WORD and sys.stdout.isatty():
            _print_in_colour(lead, f"\n{label}", lines)
        else:
            say(lead + f"\n{label}".join(line for _, line in lines), end="\n" if ends_line else "")
        unfinished = None if ends_line else source
    if unfinished:
        say()


def _print_in_colour(lead: str, between: str, lines: list[tuple[str, str]]) -> None:
    from rich.console import Console
    from rich.text import Text

    text = Text(strip_control_codes(between)).join(Text(line, LOOKS.get(kind, "")) for kind, line in lines)
    Console().print(Text(strip_control_codes(lead)) + text, soft_wrap=True)
