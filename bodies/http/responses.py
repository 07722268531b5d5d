"""Reading a response: its encodings, its body within a limit, and what its failure means for a retry.

httpx2 has the decoders. Left to itself, it passes an encoding that it does not know on as if it were the body, and
sets no limit on what a few bytes may turn into.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack, aclosing
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from ...activities.excerpts import head
from ...engine.durations import LONGEST_SECONDS
from ...engine.errors import StepError
from ...engine.limits import MB, VALUE_BYTES
from .charsets import text_of

_DECODERS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "br", "zstd": "zstd"}
# Servers and object stores that are set up wrongly send the last four with a plain body.
_PLAIN = frozenset({"", "identity", "none", "utf-8", "utf8", "aws-chunked"})
_MOST_STACKED = 5
_EXCERPT_CHARS = 1_000
_AS_SENT = "stepwell.headers"


async def read_up_to(response: httpx2.Response, limit: int) -> bytearray:
    """Stops as soon as it has more than `limit` bytes, counted after decompression."""
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limit:
            break
    return data


def kind_of(response: httpx2.Response) -> str:
    kind: str = response.headers.get("Content-Type", "")
    return kind.partition(";")[0].strip().lower()


def may_pass(status: int) -> bool:
    return status in (408, 429) or status >= 500


def error_for(response: httpx2.Response, message: str) -> StepError:
    wait = seconds_to_wait(response.headers.get("Retry-After", "").strip())
    return StepError(message, retry=may_pass(response.status_code), retry_after=wait)


async def failure_with_excerpt(response: httpx2.Response, answered: str) -> StepError:
    try:
        data = await read_up_to(response, 4 * _EXCERPT_CHARS)
    except httpx2.RequestError:
        data = bytearray()
    try:
        text = text_of(data, kind_of(response), response.charset_encoding, "replace")
    except ValueError:
        text = data.decode(errors="replace")
    excerpt = head(text, _EXCERPT_CHARS)
    return error_for(response, f"{answered}: {excerpt}" if excerpt else answered)


def seconds_to_wait(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return min(float(retry_after), LONGEST_SECONDS)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(max(seconds, 0), LONGEST_SECONDS)


async def decode_body(response: httpx2.Response) -> None:
    """A client's response hook. Reading the body may then raise DecodingError."""
    response.extensions[_AS_SENT] = response.headers.copy()
    named = response.headers.pop("Content-Encoding", "").lower().split(",")
    if encodings := [name for name in map(str.strip, named) if name not in _PLAIN]:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Decoded(response.stream, encodings)


def allow_decoded(response: httpx2.Response, limit: int) -> None:
    """For a body that is not going to be one value."""
    if isinstance(response.stream, _Decoded):
        response.stream.limit = limit


def headers_as_sent(response: httpx2.Response) -> httpx2.Headers:
    headers: httpx2.Headers = response.extensions[_AS_SENT]
    return headers


class _Decoded(httpx2.AsyncByteStream):
    def __init__(self, raw: httpx2.AsyncByteStream, encodings: list[str]) -> None:
        self._raw, self._encodings, self.limit = raw, encodings, VALUE_BYTES

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if len(self._encodings) > _MOST_STACKED:
            raise httpx2.DecodingError(f"its Content-Encoding stacks more than the limit of {_MOST_STACKED} encodings")
        chunks: AsyncIterable[bytes] = self._raw
        async with AsyncExitStack() as layers:
            for encoding in reversed(self._encodings):
                chunks = await layers.enter_async_context(aclosing(_decoded(chunks, encoding, self.limit)))
            async for chunk in chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._raw.aclose()


async def _decoded(chunks: AsyncIterable[bytes], encoding: str, limit: int) -> AsyncGenerator[bytes, None]:
    if encoding not in _DECODERS:
        # An answer with no body, as to HEAD, may name any encoding.
        async for chunk in chunks:
            if chunk:
                known = "gzip, deflate, br or zstd"
                raise httpx2.DecodingError(f"its Content-Encoding {encoding[:50]!r} is not {known}")
        return
    layer, size = httpx2.Response(200, headers={"Content-Encoding": _DECODERS[encoding]}, content=chunks), 0
    async with aclosing(layer.aiter_bytes()) as decoded:
        async for chunk in decoded:
            yield chunk
            # After the chunk is handed on, so that a reader with a limit of its own is the one to name it.
            if (size := size + len(chunk)) > limit:
                raise httpx2.DecodingError(f"it grows past the limit of {limit // MB:,} MB")
            # One chunk from the network may make all of these, and the worker has other steps to attend to.
            await asyncio.sleep(0)
