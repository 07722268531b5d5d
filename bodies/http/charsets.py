"""The text of a response, in the encoding that it declares. Nothing is guessed from how the bytes look."""

import codecs
import json
from contextlib import suppress
from xml.parsers import expat

from w3lib.encoding import html_body_declared_encoding, resolve_encoding

# UTF-32 first, since one of its marks begins as one of UTF-16 does.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_XML_STARTS = {"<?xml".encode(codec): codec for codec in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")}
# Python has these as codecs. They are no charsets, and some take quadratic time.
_NO_CHARSETS = frozenset({"idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined"})
_DECLARED_WITHIN = 64 * 1024


def is_json(kind: str) -> bool:
    return kind.endswith(("/json", "+json"))


def text_of(data: bytes | bytearray, kind: str, charset: str | None, errors: str = "strict") -> str:
    """`kind` and `charset` are from Content-Type. Raises ValueError with the cause."""
    label, source = _declared(bytes(data[:_DECLARED_WITHIN]), kind, charset)
    if not (known := _codecs(label, kind)):
        raise ValueError(f"{source} names the encoding {label[:50]!r}, which is not known")
    for codec in known:
        with suppress(UnicodeError):
            return data.decode(codec, errors).removeprefix("\ufeff")
    why = f"as {source} says" if source else "and it declares no other encoding"
    raise ValueError(f"its body ({kind or 'of no type'}) is not {label} text, {why}")


def _declared(start: bytes, kind: str, charset: str | None) -> tuple[str, str]:
    """The encoding, and what names it."""
    if marked := next((codec for mark, codec in _MARKS.items() if start.startswith(mark)), None):
        return marked, "its byte order mark"
    # JSON and XML begin with ASCII, so the places of the zero bytes tell the width and the order.
    wide = next((codec for begins, codec in _XML_STARTS.items() if start.startswith(begins)), None)
    if is_json(kind) and (found := json.detect_encoding(start)) != "utf-8":
        wide = found
    if wide and (not charset or charset.lower() in ("utf-16", "utf-32")):
        return wide, "its format"
    if charset:
        return charset, "its Content-Type"
    if kind == "text/html" and (in_html := html_body_declared_encoding(start)):
        return in_html, "its meta tag"
    if start.startswith(b"<?xml") and (in_xml := _in_xml_declaration(start)):
        return in_xml, "its XML declaration"
    return "utf-8", ""


def _in_xml_declaration(start: bytes) -> str | None:
    found: list[str | None] = []
    parser = expat.ParserCreate("iso-8859-1")
    parser.XmlDeclHandler = lambda version, encoding, standalone: found.append(encoding)
    with suppress(expat.ExpatError):
        parser.Parse(start[: start.find(b">") + 1])
    return found[0] if found else None


def _codecs(label: str, kind: str) -> list[str]:
    """In HTML a label means what it does to a browser, for which ISO-8859-1 has a euro sign."""
    names, known = [label, resolve_encoding(label) or label], []
    for name in reversed(names) if kind == "text/html" else names:
        with suppress(LookupError, ValueError):
            if (codec := codecs.lookup(name).name) not in _NO_CHARSETS and codec not in known:
                b"a".decode(codec, "ignore")  # Refuses such codecs as base64 and zlib.
                known.append(codec)
    return known
