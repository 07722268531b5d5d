"""Which lines of a pull request's files its diff shows, since only those take a comment."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .client import GitHubClient

_HUNK = re.compile(r"^@@ -\d+(?:,\d+)? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_NEW_NAME = re.compile(r'^\+\+\+ (?:b/(.*?)|"b/(.*)")\t?$', re.MULTILINE)


async def lines_shown(client: "GitHubClient", number: int) -> dict[str, list[range]]:
    if client.is_gitea:
        return lines_in(await client.text(f"/pulls/{number}.diff"))
    return {file["filename"]: _hunks(file.get("patch") or "") async for file in client.items(f"/pulls/{number}/files")}


def lines_in(diff: str) -> dict[str, list[range]]:
    found = {}
    for patch in diff.split("\ndiff --git "):
        if name := _NEW_NAME.search(patch):
            # git quotes an unusual name as C does, byte by byte.
            path = name[1] or name[2].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
            found[path] = _hunks(patch)
    return found


def _hunks(patch: str) -> list[range]:
    return [range(int(start), int(start) + int(count or 1)) for start, count in _HUNK.findall(patch)]
