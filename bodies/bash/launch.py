"""How bash is started: the script and its values go down a pipe, never into argv, the environment or a file."""

import re
from collections.abc import Callable

from ...engine.errors import StepError
from ...engine.jsondata import Json, as_text
from .quoting import DOLLAR_VARIABLE, Compiled, Slot
from .syntax import bash_path

_SCRIPT_VARIABLE = "__stepwell_script"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")

# One line, so that the script's lines keep their numbers. `read -N` reads in blocks, where `read -d`, which is all
# that bash 3.2 has, reads byte by byte. The script comes last, so nothing runs on input that was cut short.
_LOADER = " ".join(
    f"""
    while IFS=' ' read -r __stepwell_name __stepwell_size; do
        if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 403)); then
            LC_ALL=C IFS= read -r -d '' "$__stepwell_name" || exit;
        elif ((__stepwell_size)); then
            LC_ALL=C IFS= read -r -N "$__stepwell_size" "$__stepwell_name" && read -r -d '' _ || exit;
        else
            read -r -d '' "$__stepwell_name" || exit;
        fi;
    done;
    {DOLLAR_VARIABLE}='$';
    exec </dev/null;
    eval "${_SCRIPT_VARIABLE}"
    """.split()
)


def bash_arguments(name: str, *, strict: bool) -> list[str]:
    """`name` is what bash calls the script in its messages."""
    return [bash_path(), *(("-eo", "pipefail") if strict else ()), "-c", _LOADER, name]


def bash_input(script: Compiled, render: Callable[[str], Json]) -> bytes:
    values = {slot.variable: _value(slot, render(slot.source)) for slot in script.slots}
    values[_SCRIPT_VARIABLE] = script.text.encode()
    return b"".join(
        part for name, value in values.items() for part in (f"{name} {len(value)}\n".encode(), value, b"\0")
    )


def _value(slot: Slot, value: Json) -> bytes:
    text = as_text(value)
    if "\0" in text:
        raise StepError(f"{slot.source} holds a NUL character, which bash cannot take", retry=False)
    if slot.integer and not (_INTEGER.fullmatch(text) and abs(int(text)) < 2**63):
        shown = f"'{text}'" if len(text) <= 80 else f"a text of {len(text)} characters"
        raise StepError(
            f"{slot.source} stands where bash does arithmetic, so it must be a plain decimal integer "
            f"within 64 bits and with no leading zero, not {shown}",
            retry=False,
        )
    return text.encode()
