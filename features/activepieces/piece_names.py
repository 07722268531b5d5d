"""How a pipeline names a piece, which is an npm package at one version."""

import re

PACKAGE_NAME = re.compile(r"(?:@[A-Za-z0-9][\w.-]{0,100}/[\w.-]|[A-Za-z0-9])[\w.-]{0,110}", re.ASCII)
_VERSION = re.compile(r"[~^]?(\d{1,9}\.\d{1,9}\.\d{1,9}(?:-[\w.-]{1,64})?)", re.ASCII)
WEBHOOK = "webhook"
"""The kind of wait that the next request to a flow answers."""


def package_of(piece: str) -> str:
    """`slack` stands for `@activepieces/piece-slack`. Raises ValueError."""
    name = piece.strip().lower()
    if not PACKAGE_NAME.fullmatch(name):
        raise ValueError(f"{piece[:128]!r} is not the name of a piece, such as slack or @activepieces/piece-slack")
    return name if name.startswith("@") or "piece-" in name or "activepieces" in name else f"@activepieces/piece-{name}"


def pinned(version: str) -> str:
    """Exports write `~1.2.3` for the version that they were made with. Raises ValueError."""
    if not (exact := _VERSION.fullmatch(version.strip())):
        raise ValueError(f"{version[:128]!r} is not an exact version, such as 0.7.0")
    return exact[1]
