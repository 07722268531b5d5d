"""How a run ended, for people to read."""

import json
import sys
from textwrap import indent
from typing import Any

from .output import Record, note, say, strip_control_codes, time_taken

_VALUE_LINES = 40
_VALUE_CHARS = 4000


def print_ending(run: Record, last_output: tuple[str, list[str]] | None, *, with_state: bool) -> None:
    cost = f", costing ${run['costUsd']:.4f}" if run.get("costUsd") else ""
    taken = f" {'in' if run['status'] == 'completed' else 'after'} {time_taken(run)}" if time_taken(run) else ""
    note(
        f"\nDry run {run['status']}. Nothing was done."
        if run["dryRun"]
        else f"\n{run['status'].capitalize()}{taken}{cost}."
    )
    if run["status"] == "completed":
        if with_state:
            print_values(run.get("state") or {})
    elif run["status"] == "failed":
        error = strip_control_codes(run.get("error") or "")
        note(error)
        path, lines = last_output or ("", [])
        # A script's error quotes the end of its output already.
        if not all(line.strip() in error for line in lines):
            note("\n".join([f"\nLast output of {path}:", *(f"  │ {line}" for line in lines)]))
        if run["dryRun"]:
            return
        note(
            f"\nAll output:  stepwell runs logs {run['id']}\nTry again:   stepwell runs retry {run['id']} [--from STEP]"
        )


def print_values(values: Record, margin: str = "") -> None:
    """One key after another: text as it is and the rest as JSON. A terminal is spared very long values."""
    for key, value in values.items():
        text = _readable(value)
        if sys.stdout.isatty():
            start = "\n".join(text[:_VALUE_CHARS].split("\n")[:_VALUE_LINES])
            if start != text:
                text = f"{start}\n… and {len(text) - len(start):,} more characters, which --json gives"
        say(indent(f"{key}:\n{indent(text, '  ')}" if "\n" in text else f"{key}: {text}", margin))


def _readable(value: Any) -> str:
    if isinstance(value, str):
        return value.rstrip("\n")
    compact = json.dumps(value, ensure_ascii=False)
    if len(compact) <= 100:
        return compact
    if isinstance(value, list):
        return "[\n" + ",\n".join(f"  {json.dumps(item, ensure_ascii=False)}" for item in value) + "\n]"
    return json.dumps(value, ensure_ascii=False, indent=2)
