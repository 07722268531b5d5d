"""`stepwell secrets`"""

import getpass
import sys
from typing import Annotated

import typer

from ...engine.errors import Refused, StepwellError
from ..arguments import AsJson
from ..listing import listing_group, print_items
from ..output import counted, local_time, print_json, say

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
    from ..connection import connect

    with connect() as api:
        secrets = list(api.items("/secrets"))
    if_none = "There are no secrets: `stepwell secrets set NAME`."
    print_items(secrets, as_json, ("NAME", "SET"), lambda one: (one["name"], local_time(one["updatedAt"])), if_none)


def set_secret(context: typer.Context, name: Name, as_json: AsJson = False) -> None:
    """Set a secret, from a hidden prompt or from stdin."""
    from ..client import route
    from ..connection import connect

    if context.args or "=" in name:
        raise Refused(_NOT_AN_ARGUMENT)
    path, value = route("secrets", name), _value(name)
    with connect() as api:
        answer = api.request("PUT", path, json={"value": value})
    print_json(answer) if as_json else say(f"{name}: set")


def _value(name: str) -> str:
    if sys.stdin.isatty():
        return _typed(name)
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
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
    from ..client import route
    from ..connection import connect

    with connect() as api:
        api.request("DELETE", route("secrets", name))
    print_json({"name": name}) if as_json else say(f"{name}: deleted")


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
    print_json(done) if as_json else say(f"Encrypted {counted(done['reencrypted'], 'value')} with {key}.")
