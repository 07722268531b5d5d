"""The login that `stepwell login` keeps. It is in the home, which no confined step can read."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ..engine.errors import Refused
from ..settings import Settings


def server_address(url: str, source: str) -> str:
    """In one spelling, so that two can be compared."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise Refused(f"{source} must look like https://stepwell.example.com, not {url!r}.") from None
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


class SavedLogin(NamedTuple):
    url: str
    secret: str
    workspace: str

    @classmethod
    def read(cls, settings: Settings) -> "SavedLogin | None":
        try:
            return cls(**json.loads(settings.login_file.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError):
            raise Refused(f"{settings.login_file} is damaged. Delete it, and run `stepwell login URL`.") from None

    def save(self, settings: Settings) -> None:
        settings.make_home()
        handle, draft = tempfile.mkstemp(dir=settings.home, prefix=settings.login_file.name)
        with os.fdopen(handle, "w") as file:
            json.dump(self._asdict(), file)
        Path(draft).replace(settings.login_file)
