"""Multipart bodies: one part that says what to do, and files by their paths."""

from fastapi import Request
from starlette.datastructures import UploadFile

from ..control.sources import Attachment
from ..engine.errors import Refused
from ..engine.limits import REQUEST_BYTES

_MOST_FILES = 10_000
FILE = {"type": "string", "format": "binary"}


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_parts(request: Request, *names: str) -> tuple[bytes | None, dict[str, Attachment]]:
    """The first part that has one of these names, and the other files."""
    async with request.form(max_files=_MOST_FILES, max_part_size=REQUEST_BYTES) as form:
        main = next((form[name] for name in names if name in form), None)
        files = {}
        for key, part in form.multi_items():
            if part is main or (key != "files" and not isinstance(part, UploadFile)):
                continue
            if not isinstance(part, UploadFile) or not part.filename:
                raise Refused("Each part `files` needs its path as its filename.")
            files[part.filename] = Attachment(await part.read(), part.content_type == "application/x-executable")
        return await main.read() if isinstance(main, UploadFile) else None if main is None else main.encode(), files
