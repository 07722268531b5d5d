"""The files that a request brings: the parts of a multipart body, or a binary body as a whole."""

import binascii
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from .jsondata import Json, parse
from .limits import FORM_FIELDS, MB, UPLOADED_FILES

if TYPE_CHECKING:
    from mimetypes import MimeTypes

UNKNOWN_TYPE = "application/octet-stream"

_LONGEST_NAME_BYTES = 200
_LONGEST_EXTENSION = 16
_HEADER_BYTES = 2 * MB
"""Of all parts together. Headers are far slower to read than content."""
_MEDIA_TYPE = re.compile(r"[a-z0-9][a-z0-9.+_-]{0,126}/[a-z0-9][a-z0-9.+_-]{0,126}")
_ENCODED_NAME = re.compile(r"(?i);\s*filename\*=\"?utf-8'[^']*'([^;\"\s]+)")
# Python has further codecs, of which punycode takes quadratic time.
_CHARSET = re.compile(
    r"(?i)utf-?(8|16|16[bl]e)|(us-)?ascii|latin-?1|iso-?(8859-\d\d?|2022-jp)|(windows-|cp)\d{3,4}|koi8-[ru]"
    r"|shift[_-]jis|euc-(jp|kr)|gb(k|2312|18030)|big5"
)
_PUNCTUATION = frozenset(" ._-+,@=()")


@dataclass(frozen=True)
class Upload:
    number: int
    """Its place among the request's files, from 1."""
    field: str | None
    name: str
    type: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def path(self) -> str:
        """In the run's directory. With a folder to itself, whatever its name, it takes no other file's place."""
        return f".uploads/{self.number}-{self.sha256[:12]}/{self.name}"

    def described(self) -> dict[str, Json]:
        about = {"field": self.field, "name": self.name, "path": self.path, "type": self.type}
        return about | {"size": len(self.content), "sha256": self.sha256}


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def upload_of(number: int, field_name: str | None, headers: Mapping[str, str], content: bytes) -> Upload:
    """`headers` are the part's or the request's, read as Latin-1."""
    kind = media_type(headers) if _MEDIA_TYPE.fullmatch(media_type(headers)) else UNKNOWN_TYPE
    name = safe_name(file_name(headers) or "") or f"file{_known_types().guess_extension(kind) or '.bin'}"
    return Upload(number, field_name, name, kind, content)


@cache
def _known_types() -> "MimeTypes":
    """Python's own table, so that the name is the same on every machine."""
    from mimetypes import MimeTypes

    return MimeTypes()


def file_name(headers: Mapping[str, str]) -> str | None:
    disposition = headers.get("content-disposition", "")
    if encoded := _ENCODED_NAME.search(disposition):
        return unquote(encoded[1])
    return _option(disposition, b"filename")


def _option(header: str, name: bytes) -> str | None:
    if ";" not in header:
        return None
    from python_multipart.multipart import parse_options_header

    if (value := parse_options_header(header)[1].get(name)) is None:
        return None
    try:
        return value.decode()
    except UnicodeError:
        return value.decode("latin-1")


def safe_name(given: str) -> str:
    """One part of a path, which is neither hidden nor an option. Empty if nothing is left."""
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", given)[-1])
    kept = (one if one in _PUNCTUATION or unicodedata.category(one)[0] in "LMN" else "_" for one in last)
    name = "".join(kept).lstrip(" .-").rstrip(" .")
    if len(name.encode()) <= _LONGEST_NAME_BYTES:
        return name
    extension = name[name.rfind(".") :] if "." in name[-_LONGEST_EXTENSION:] else ""
    return name.encode()[: _LONGEST_NAME_BYTES - len(extension.encode())].decode(errors="ignore") + extension


def read_multipart(content_type: str, body: bytes) -> tuple[list[tuple[str, Json]], list[Upload]]:
    """Its fields and its files, in their order. Raises ValueError."""
    fields: list[tuple[str, Json]] = []
    uploads: list[Upload] = []
    for headers, content in _parts(content_type, body):
        name, named = _option(headers.get("content-disposition", ""), b"name"), file_name(headers)
        if named == "" and not content:
            # A browser sends this for a file input that was left empty.
            continue
        if name is not None and named is None:
            with suppress(UnicodeError, LookupError):
                fields.append((name, _field_value(name, headers, content)))
                continue
        if len(uploads) >= UPLOADED_FILES:
            raise ValueError(f"it has more files than the limit of {UPLOADED_FILES}")
        uploads.append(upload_of(len(uploads) + 1, name, headers, content))
    return fields, uploads


def _field_value(name: str, headers: Mapping[str, str], content: bytes) -> Json:
    """Raises UnicodeError or LookupError if it is no text."""
    charset = _option(headers.get("content-type", ""), b"charset") or ""
    text = content.decode(charset if _CHARSET.fullmatch(charset) else "utf-8")
    if not media_type(headers).endswith("json"):
        return text.removeprefix("\ufeff")
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"its field {name[:128]!r} is not the JSON that it claims to be: {error}") from None


@dataclass
class _Part:
    headers: list[tuple[bytearray, bytearray]] = field(default_factory=list)
    content: bytearray = field(default_factory=bytearray)


def _parts(content_type: str, body: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    from python_multipart import MultipartParser

    if not (boundary := _option(content_type, b"boundary")):
        raise ValueError("its Content-Type names no boundary")
    parts: list[_Part] = []
    ends: list[bool] = []

    def begin_part() -> None:
        if len(parts) >= FORM_FIELDS:
            raise ValueError(f"it has more parts than the limit of {FORM_FIELDS:,}")
        parts.append(_Part())

    MultipartParser(
        boundary.encode(),
        {
            "on_part_begin": begin_part,
            "on_header_begin": lambda: parts[-1].headers.append((bytearray(), bytearray())),
            "on_header_field": lambda data, start, end: parts[-1].headers[-1][0].extend(data[start:end]),
            "on_header_value": lambda data, start, end: parts[-1].headers[-1][1].extend(data[start:end]),
            "on_part_data": lambda data, start, end: parts[-1].content.extend(memoryview(data)[start:end]),
            "on_end": lambda: ends.append(True),
        },
    ).write(body)
    if not ends:
        raise ValueError("it ends before its closing boundary, or its lines do not end in CRLF")
    if sum(len(value) for part in parts for _, value in part.headers) > _HEADER_BYTES:
        raise ValueError(f"its parts' headers are larger than the limit of {_HEADER_BYTES // MB} MB")
    for part in parts:
        headers = {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in part.headers}
        match headers.get("content-transfer-encoding", "").strip().lower():
            case "base64":
                yield headers, binascii.a2b_base64(part.content)
            case "quoted-printable":
                yield headers, binascii.a2b_qp(part.content)
            case _:
                yield headers, bytes(part.content)
