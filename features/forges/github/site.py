"""Where a repository lives on GitHub, and which addresses may be given its token."""

import re
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

PUBLIC_API = "https://api.github.com"
TOKEN_SECRET = "GITHUB_TOKEN"

_FULL_NAME = re.compile(r"[\w-]{1,100}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)
_API_URL = re.compile(r"https?://[\w.\[\]:-]+(/[\w.~-]+)*", re.ASCII)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_full_name(name: str) -> bool:
    return _FULL_NAME.fullmatch(name) is not None


def _api_url(url: str) -> str:
    if not _API_URL.fullmatch(url := url.strip().rstrip("/")):
        raise ValueError("it must be an address such as https://github.example.com/api/v3, with no login or query")
    parts = urlsplit(url)
    if parts.scheme == "http" and parts.hostname not in _LOOPBACK:
        raise ValueError("it must begin with https://, since the token is sent there")
    if parts.hostname in ("github.com", "www.github.com"):
        raise ValueError(f"the API of github.com is at {PUBLIC_API}")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path}"


ApiUrl = Annotated[str, Field(max_length=2000), AfterValidator(_api_url)]


def web_url(api_url: str) -> str:
    """api.github.com and api.NAME.ghe.com have their pages one name up. Enterprise Server has both on one host."""
    parts = urlsplit(api_url)
    return f"{parts.scheme}://{parts.netloc if parts.path else parts.netloc.removeprefix('api.')}"


@dataclass(frozen=True)
class Repository:
    full_name: str
    api_url: str
    clone_url: str
    token_secret: str = TOKEN_SECRET
    token: str | None = field(default=None, repr=False)
    """For `api_url` alone."""
    clone_token: str | None = field(default=None, repr=False)
    """For `clone_url` alone."""
    id: str | None = None
    """None if it is not registered."""
    default_branch: str | None = None
    """None: the one that GitHub names."""
