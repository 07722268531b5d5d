"""Finding pieces through the npm registry's search."""

import re

from typing_extensions import TypedDict

from ....activities.processes.confined_tools import Confined
from ....activities.processes.npm import search_registry
from ....engine.errors import Refused
from ..catalogue import PACKAGE_NAME, short_name

_WORD = re.compile(r"\w[\w.-]{0,63}")
_MOST_WORDS = 8


class FoundPiece(TypedDict):
    piece: str
    version: str
    description: str
    official: bool
    """Whether Activepieces itself publishes it. Anyone may publish the others."""


async def search_pieces(text: str, confined: Confined | None) -> list[FoundPiece]:
    """Activepieces' own come first, and each group is in the registry's order."""
    words = text.lower().split()
    if not 0 < len(words) <= _MOST_WORDS or not all(map(_WORD.fullmatch, words)):
        raise Refused(f"Search for up to {_MOST_WORDS} words of letters and digits, as in: google sheets")
    found: list[FoundPiece] = []
    for package in await search_registry([*words, "activepieces"], confined):
        name, description = str(package.get("name")), str(package.get("description") or "")
        # The registry ranks, and may give what has only some of the words.
        about = f"{name} {description} {package.get('keywords') or ''}".lower()
        is_piece = re.search(r"piece-|activepieces-", name) and "activepieces" in about
        if is_piece and PACKAGE_NAME.fullmatch(name) and all(word in about for word in words):
            official, version = short_name(name) != name, str(package.get("version"))
            found.append({"piece": name, "version": version, "description": description, "official": official})
    return sorted(found, key=lambda one: not one["official"])
