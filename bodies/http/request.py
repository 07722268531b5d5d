"""`http.request`. A value in its URL cannot change which server or resource is meant."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote, urlencode

from pydantic import Field

from ...engine import jsondata
from ...engine.bodies import Settings, StepContext, body
from ...engine.errors import Fault, StepError, before_any_effect
from ...engine.jsondata import Json, as_text
from ...engine.limits import MB, VALUE_BYTES
from ...engine.templates.analysis import Placeholder, is_template, placeholders_in, split_placeholders
from ..outputs import is_kept, off_loop_if_large

if TYPE_CHECKING:
    from httpx2 import Response

_IDEMPOTENT_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "PUT", "DELETE", "TRACE", "QUERY"})
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_ONE_BODY = "A request has one body: `json` or `body`."
_LONGEST = 65_536
_IN_AUTHORITY = re.compile(r"[^/?#]*(?://[^/?#]*)?")
_HOST_PART = re.compile(r"(?:[\w.-]*|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?")
# Stands before each value in the path, until the segments have been checked. Encoding keeps it out of values.
_VALUE = "\0"


def _placeholders(url: Json) -> list[str]:
    return placeholders_in(url) if isinstance(url, str) else []


def is_idempotent(settings: Settings) -> bool:
    return as_text(settings.get("method", "GET")).strip().upper() in _IDEMPOTENT_METHODS


def _only_reads(settings: Settings) -> bool:
    return as_text(settings.get("method", "GET")).strip().upper() in ("GET", "HEAD", "OPTIONS")


def _check(settings: Settings) -> Iterator[Fault]:
    if "json" in settings and "body" in settings:
        yield Fault(("body",), _ONE_BODY, "Remove one of them.")
    url = settings.get("url")
    if isinstance(url, str) and not re.match(r"\s*(https?://|(https?)?\{\{)", url, re.IGNORECASE):
        yield Fault(("url",), "The URL names no scheme that can be used.", "Start it with https:// or http://.")
    method = settings.get("method", "GET")
    if isinstance(method, str) and not is_template(method) and not _TOKEN.fullmatch(method.strip()):
        yield Fault(("method",), f"{method!r} is not an HTTP method.", "Write one word, such as POST.")


@body("http.request", idempotent=is_idempotent, unrendered={"url": _placeholders}, check=_check, read_only=_only_reads)
async def request(
    ctx: StepContext,
    url: str,
    method: str = "GET",
    headers: dict[str, Json] | None = None,
    query: dict[str, Json] | None = None,
    json: Json = None,
    body: Json = None,
    ok_statuses: list[Annotated[int, Field(ge=100, le=599)]] | None = None,
) -> Json:
    """Sends a request and gives `{status, headers, body}`. 4xx and 5xx fail, unless listed in `okStatuses`."""
    from ...control.access.trust import Trust
    from ...control.rendering.steps import in_template_thread
    from .client import Exchange
    from .responses import failure_with_excerpt, headers_as_sent, read_up_to

    exchange = None
    with before_any_effect(lambda: not (exchange and exchange.was_sent)):
        method = method.strip().upper()
        if not _TOKEN.fullmatch(method):
            raise StepError(f"{method!r} is not an HTTP method", retry=False)
        fields = header_fields(headers or {})
        encode = partial(content_of, fields, json, body, is_json=json is not None or "json" in ctx.step.settings)
        # Percent-encoding a form is slow Python, where the other encodings are one native call.
        content = await asyncio.to_thread(encode) if isinstance(body, dict) else encode()
        # A secret is masked only where it stands whole, and a path may be a part of one, or an encoded one.
        show_path = "secrets" not in url and not re.fullmatch(r"\s*\{\{[^{]*\}\}\s*", url)
        fill = partial(fill_url, url, ctx.render)
        filled = await in_template_thread(fill) if "{{" in url else fill()
        address, check = add_query(filled, query or {}), ctx.service(Trust).check_request
        exchange = Exchange(method, address, fields, content, show_path=show_path, check=check, say=ctx.log)
        idempotent = is_idempotent({"method": method}) if ctx.step.idempotent is None else ctx.step.idempotent
        accepted = ok_statuses or []
        async with exchange.response(idempotent=idempotent, patient=bool(ctx.step.timeout), final=accepted) as response:
            answered = f"{exchange.label} answered {response.status_code}"
            ctx.log(answered)
            if response.status_code >= 400 and response.status_code not in accepted:
                raise await failure_with_excerpt(response, answered)
            data = await read_up_to(response, VALUE_BYTES)
    if len(data) > VALUE_BYTES:
        limit = f"the limit of {VALUE_BYTES // MB} MB for one value"
        raise StepError(f"{answered} with a body larger than {limit}. Download it in a script", retry=False)
    try:
        value = await off_loop_if_large(len(data), lambda: _value(response, data))
    except ValueError as error:
        if is_kept(ctx.step):
            raise StepError(f"{answered}, but {error}", retry=False) from None
        value = None
    sent = headers_as_sent(response)
    # Repeated headers are joined with commas, but a cookie may hold one. No header holds a newline.
    cookies = {"set-cookie": "\n".join(sent.get_list("set-cookie"))} if "set-cookie" in sent else {}
    return {"status": response.status_code, "headers": dict(sent) | cookies, "body": value}


def header_fields(headers: Mapping[str, Json]) -> dict[str, str]:
    fields = {}
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name):
            raise StepError("a header's name is empty, or has a space, a colon or the like in it", retry=False)
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text := as_text(value)):
            raise StepError(f"the value of the header {name} holds a newline or a control character", retry=False)
        # The body's framing follows from the body.
        if value is not None and name.lower() not in ("content-length", "transfer-encoding"):
            fields[name] = text.strip(" \t")
    return fields


def content_of(fields: dict[str, str], json: Json, body: Json, *, is_json: bool) -> bytes | None:
    """The request's body. Adds its type to `fields` if they name none."""
    if is_json and body is not None:
        raise StepError(_ONE_BODY, retry=False)
    if not is_json and body is None:
        return None
    given = next((value.lower() for name, value in fields.items() if name.lower() == "content-type"), None)
    if given is None:
        fields["Content-Type"] = "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
    elif isinstance(body, dict) and given.startswith("application/x-www-form-urlencoded"):
        return form_encoded(body).encode()
    return body.encode() if isinstance(body, str) else jsondata.encode(json if is_json else body)


def _value(response: "Response", data: bytearray) -> Json:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    charset = response.charset_encoding or "utf-8"
    try:
        text = data.decode(charset)
    except (UnicodeError, LookupError):
        raise ValueError(f"its body ({kind or 'of no type'}) is not {charset} text. Download it in a script") from None
    if not kind.endswith(("/json", "+json")):
        return text.removeprefix("\ufeff")
    try:
        return jsondata.parse(text) if text.strip() else None
    except ValueError as error:
        raise ValueError(f"its body is not the JSON that it claims to be: {error}") from None


def fill_url(template: str, render: Callable[[str], Json]) -> str:
    parts = split_placeholders(template.strip())
    url = ""
    for position, part in enumerate(parts):
        after_base = position == 1 and isinstance(parts[0], Placeholder)
        if not isinstance(part, Placeholder):
            url = _joined(url, part) if after_base else url + part
            continue
        value = as_text(render(part.source))
        _check_length(len(url) + len(value))
        if position == 0:
            url = value.strip()
        elif _IN_AUTHORITY.fullmatch(url):
            rest = "".join(later if isinstance(later, str) else _VALUE for later in parts[position + 1 :])
            url += _in_authority(part.source, value, url, re.split("[/?#]", rest)[0])
        elif after_base and value.startswith("/") and "?" not in url:
            url = _joined(url, _path(value))
        else:
            url += _VALUE + quote(value, safe="")
    for segment in re.split("[?#]", url)[0].split("/"):
        if _VALUE in segment and segment.replace(_VALUE, "") in (".", ".."):
            raise StepError("a value in the URL's path is '.' or '..', which would name another path", retry=False)
    return url.replace(_VALUE, "")


def add_query(url: str, query: Mapping[str, Json]) -> str:
    """Leaves the URL's own query as it is spelt, since it may be signed."""
    _check_length(sum(len(as_text(value)) for value in query.values()))
    url = url.partition("#")[0]
    if not (added := form_encoded(query)):
        return url
    return url + ("" if url.endswith(("?", "&")) else "&" if "?" in url else "?") + added


def form_encoded(fields: Mapping[str, Json]) -> str:
    """A list repeats its name, and null is left out."""
    pairs = ((name, item) for name, value in fields.items() for item in (value if isinstance(value, list) else [value]))
    return urlencode([(name, as_text(item)) for name, item in pairs if item is not None], quote_via=quote)


def _check_length(length: int) -> None:
    if length > _LONGEST:
        raise StepError(f"the URL is longer than the limit of {_LONGEST:,} characters", retry=False)


def _joined(base: str, rest: str) -> str:
    return (base.removesuffix("/") if rest.startswith("/") else base) + rest


def _path(value: str) -> str:
    return quote(value).replace("/", f"/{_VALUE}")


def _in_authority(source: str, value: str, before: str, after: str) -> str:
    if "@" in after:
        return quote(value, safe="")
    if not after.strip(_VALUE) and not before.endswith(("/", ".", ":", "-", "@")):
        # The host is complete, and ".example.org" or "@example.org" would make it another.
        if value and not value.startswith("/"):
            raise StepError(f"{source} follows the URL's host, so its value must start with /", retry=False)
        return _path(value)
    if not _HOST_PART.fullmatch(value):
        raise StepError(f"{source} stands in the URL's host or port, and its value is no host or port", retry=False)
    return value
