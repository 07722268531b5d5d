"""Undoes a response's Content-Encoding.

httpx2 has the decoders. Left to itself, it passes an encoding that it does not know on as if it were the body, and
sets no limit on what a few bytes may turn into.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import AsyncExitStack, aclosing

import httpx2

from ...engine.limits import MB, VALUE_BYTES

_DECODERS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "br", "zstd": "zstd"}
# Servers and object stores that are set up wrongly send the last four with a plain body.
_PLAIN = frozenset({"", "identity", "none", "utf-8", "utf8", "aws-chunked"})
_MOST_STACKED = 5
_AS_SENT = "stepwell.headers"


async def decode_body(response: httpx2.Response) -> None:
    """A client's response hook. Reading the body may then raise DecodingError."""
    response.extensions[_AS_SENT] = response.headers.copy()
    named = response.headers.pop("Content-Encoding", "").lower().split(",")
    if encodings := [name for name in map(str.strip, named) if name not in _PLAIN]:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Decoded(response.stream, encodings)


def headers_as_sent(response: httpx2.Response) -> httpx2.Headers:
    headers: httpx2.Headers = response.extensions[_AS_SENT]
    return headers


class _Decoded(httpx2.AsyncByteStream):
    def __init__(self, raw: httpx2.AsyncByteStream, encodings: list[str]) -> None:
        self._raw, self._encodings = raw, encodings

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if len(self._encodings) > _MOST_STACKED:
            raise httpx2.DecodingError(f"its Content-Encoding stacks more than the limit of {_MOST_STACKED} encodings")
        chunks: AsyncIterable[bytes] = self._raw
        async with AsyncExitStack() as layers:
            for encoding in reversed(self._encodings):
                chunks = await layers.enter_async_context(aclosing(_decoded(chunks, encoding)))
            async for chunk in chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._raw.aclose()


async def _decoded(chunks: AsyncIterable[bytes], encoding: str) -> AsyncGenerator[bytes, None]:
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
            if (size := size + len(chunk)) > VALUE_BYTES:
                raise httpx2.DecodingError(f"it grows past the limit of {VALUE_BYTES // MB} MB for one value")
            # One chunk from the network may make all of these, and the worker has other steps to attend to.
            await asyncio.sleep(0)
