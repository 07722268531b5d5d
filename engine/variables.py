"""A workspace's variables, as templates see them."""

import re

from .errors import Refused
from .jsondata import Json
from .secret_names import is_secret_name

ANY_VARIABLE = "*"
"""Stands for a use of `vars` that names no one variable, as `vars[name]`."""

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


def is_variable_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and is_secret_name(name)


def check_variable_name(name: str) -> None:
    """It does not repeat the name, which may be a pasted key."""
    if not is_variable_name(name):
        raise Refused(
            "A variable's name is a few words, as in API_URL: up to 128 letters from A to Z, digits and '_', "
            "with no digit first, and nothing that looks like a key."
        )


def why_unset(name: object) -> str:
    if not is_variable_name(str(name)):
        return "the variable that it names cannot exist: a name has only letters, digits and '_', as in API_URL"
    return f"the variable {name} is not set. Set it with `stepwell vars set {name} VALUE`"


class Variables(dict[str, Json]):
    """`vars`, which tells a template how to set one that it lacks."""

    why_missing = staticmethod(why_unset)
