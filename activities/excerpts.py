"""Parts of a long text, for an error. Only whole secrets are masked, so a cut falls between lines or words."""

import re

_BREAKS = (re.compile(r"\n"), re.compile(r"""[\s"<>,]"""))


def head(text: str, size: int) -> str:
    if len(text) <= size:
        return text.strip()
    return f"{_after_first_break(text[:size][::-1])[::-1].strip()} ...".lstrip()


def tail(text: str, size: int) -> str:
    text = text.rstrip()
    return text if len(text) <= size else f"... {_after_first_break(text[-size:])}".rstrip()


def _after_first_break(text: str) -> str:
    return next((text[found.end() :] for pattern in _BREAKS if (found := pattern.search(text))), "")
