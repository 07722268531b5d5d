"""`stepwell secrets`"""

import getpass
import sys
from typing import Annotated

import typer

from ...engine.errors import Refused, StepwellError
from ...engine.limits import REQUEST_BYTES
from ...engine.secret_names import check_new_name, shown_name
from ..arguments import AsJson
from ..calls import send
from ..listing import listed, listing_group, print_items
from ..output import Record, counted, local_time, report

Name = Annotated[str, typer.Argument(metavar="NAME", help="As in {{ secrets.NAME }}.")]

_NOT_AN_ARGUMENT = (
    "A secret's value is not taken as an argument, where the shell's history and other users would see it. "
    "Run `stepwell secrets set NAME` and type it, or pipe it in."
)


def register(app: typer.Typer) -> None:
    group = listing_group("Set, list and delete secrets.", list_secrets)
    # Usage errors would repeat a value that was typed after the name.
    group.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(set_secret)
    group.command("delete")(delete_secret)
    group.command()(rotate_key)
    app.add_typer(group, name="secrets")


def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names. Their values are never shown."""

    def row(secret: Record) -> tuple[str, str]:
        return secret["name"], local_time(secret["updatedAt"])

    print_items(listed("/secrets"), as_json, ("NAME", "SET"), row, "There are no secrets: `stepwell secrets set NAME`.")


def set_secret(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """Set a secret, from a hidden prompt or from stdin."""
    if context.args or "=" in name:
        raise Refused(_NOT_AN_ARGUMENT)
    # Before the prompt, which would print it.
    check_new_name(name)
    report(as_json, send("PUT", "secrets", name, body={"value": _value(name)}), f"{name}: set")


def _value(name: str) -> str:
    from ..pipeline_files import read_up_to

    if sys.stdin.isatty():
        return _typed(name)
    try:
        text = read_up_to(sys.stdin.buffer, REQUEST_BYTES, "Standard input").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused("The value is not UTF-8 text. Encode it first, for instance with base64.") from None
    # `echo` and editors end one line with a newline that is no part of it. A PEM key needs its last one.
    line = text.removesuffix("\n").removesuffix("\r")
    return text if "\n" in line else line


def _typed(name: str) -> str:
    """getpass drops whatever was pasted after the first line, so a key of several lines would be cut short."""
    try:
        value = getpass.getpass(f"Value for {name} (one line, not shown): ")
    except EOFError:
        return ""
    if value.strip() in ("{", "[") or (value.startswith("-----BEGIN") and "-----END" not in value):
        raise Refused(f"That is the first of several lines. Use `stepwell secrets set {name} < FILE`.")
    return value


def delete_secret(name: Name, as_json: AsJson = False) -> None:
    """Delete a secret. Steps that name it then fail."""
    send("DELETE", "secrets", name)
    report(as_json, {"name": shown_name(name)}, f"{shown_name(name)}: deleted")


def rotate_key(as_json: AsJson = False) -> None:
    """Encrypt everything again, with a new key or with the first in STEPWELL_SECRET_KEY."""
    from ..connection import connect

    with connect() as api:
        done = api.request("POST", "/api/key/rotate", timeout=None)
    if done["unreadable"]:
        raise StepwellError(
            f"{counted(done['unreadable'], 'value')} could not be read with any key that the server has. "
            "Add the missing key to STEPWELL_SECRET_KEY, or set those secrets again, and repeat this."
        )
    key = "a new key, in secret.key. Back that file up" if done["newKey"] else "the first key of STEPWELL_SECRET_KEY"
    report(as_json, done, f"Encrypted {counted(done['reencrypted'], 'value')} with {key}.")
