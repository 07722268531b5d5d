"""One name for a git repository, however its address is spelt."""

import re

_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:.*@)?(?P<host>\[[^\]/]*\]|[^/:]*)(?::\d*)?(?P<path>[^?#]*).*", re.DOTALL)
_AS_FOR_SCP = re.compile(r"(?:[^/]*@)?(?P<host>\[[^\]/]*\]|[^/:]+):(?P<path>[^?#]*).*", re.DOTALL)


def repository_name(address: str) -> str | None:
    """Such as `github.com/acme/ops`, with no user, token or port. None for a path."""
    address = address.strip().lower()
    found = _URL.fullmatch(address) or _AS_FOR_SCP.fullmatch(address)
    if not found or not found["host"]:
        return None
    host = re.sub(r"^(?:ssh|altssh|www)\.(?=.*\.)", "", found["host"])
    parts = [part for part in found["path"].split("/") if part]
    if host == "dev.azure.com":
        parts = [part for part in parts if part not in ("v3", "_git")]
    return "/".join([host, *parts]).removesuffix(".git")


def source_name(given: str) -> str:
    """A name that was typed may be an address too, such as the one with a token that a CI job is given."""
    is_address = "://" in given or re.match(r"[^/@]*@[^/]*:", given)
    return (is_address and repository_name(given)) or given.strip()
