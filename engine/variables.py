"""A workspace's variables, as templates see them."""

import re

from .errors import Refused
from .jsondata import Json
from .masking.credentials import is_ordinary_words, names_a_credential
from .secret_names import is_secret_name

ANY_VARIABLE = "*"
"""Stands for a use of `vars` that names no one variable, as `vars[name]`."""
MOST_VARIABLES = 1_000
VARIABLE_BYTES = 32 * 1024
WORKSPACE_BYTES = 256 * 1024
"""Of all its variables' names and values. A run that names `vars` as a whole takes them all into its history."""

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
_PRIVATE = re.compile(
    r"PRIVATE KEY( BLOCK)?-----|://[^/:@\s]*+:[^/@\s]{3,}+@|hooks\.slack\.com/services/\w+/\w+/\w{20}"
)
_PRIVATE_PREFIX = re.compile(
    r"(?<![\w-])(?:(?:[sr]k|gh[pousr]|github_pat|glpat|gsk|hf|xai|xox[a-z]|npm|pypi|whsec|shpat|sw)[-_]|A[KS]IA)[\w-]{16,}"
)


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

    def why_missing(self, name: object) -> str:
        return why_unset(name)


class VariablesOfRun(Variables):
    def why_missing(self, name: object) -> str:
        then = ". A run keeps those that it began with, so then start a new one, or retry with `--version published`"
        return why_unset(name) + (then if is_variable_name(str(name)) else "")


def is_setting(name: str, value: str) -> bool:
    """Whether a secret is, by all signs, only a setting such as `prod`, `eu-west-1` or a site's address."""
    return not names_a_credential(name) and is_ordinary_words(re.sub(r"^https?://|:[0-9]{1,5}/?$", "", value))


def holds_a_key(text: str) -> bool:
    """Only what is surely private. An id, a commit and a publishable key look just as random, and are settings."""
    prefixed = (found[0] for found in _PRIVATE_PREFIX.finditer(text))
    return bool(_PRIVATE.search(text) or any(not is_secret_name(token[:128]) for token in prefixed))
