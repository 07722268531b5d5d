"""How messages cross Temporal: as plain JSON or, when they are large, as a reference to the store.

With every payload small, a cap on the commands of one workflow task keeps it under Temporal's 4 MB.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import Any, Protocol, Self, cast

import msgspec
from temporalio.api.common.v1 import Payload
from temporalio.converter import (
    CompositePayloadConverter,
    DataConverter,
    DefaultPayloadConverter,
    EncodingPayloadConverter,
    JSONPlainPayloadConverter,
    PayloadCodec,
    SerializationContext,
    WithSerializationContext,
)

from .messages import ClauseCall, KeepCall, RecordCall, RunEnd, RunStart, StopCall, WaitCall

LARGEST_PAYLOAD = 32 * 1024

_JSON = b"json/plain"
_VERSION, _LOCAL, _STORED = "stepwell-plan", "stepwell-local", "stepwell-stored"
# The input of a local activity never reaches the server.
_NEVER_SENT = (ClauseCall, KeepCall, RecordCall, RunEnd, StopCall, WaitCall)


class PayloadStore(Protocol):
    async def put(self, run_id: str, data: bytes) -> str:
        """Gives the reference."""

    async def get(self, reference: str) -> bytes: ...

    async def load_run(self, run_id: str | None, workspace: str, digest: str) -> None:
        """So that the workflow finds its version, and what the store has of it, in memory."""


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape or Any)


class _Json(EncodingPayloadConverter):
    """Unlike the SDK's own, it keeps the order of keys, and it is several times faster."""

    @property
    def encoding(self) -> str:
        return _JSON.decode()

    def to_payload(self, value: Any) -> Payload:
        metadata = {"encoding": _JSON}
        if isinstance(value, RunStart):
            metadata[_VERSION] = f"{value.run.workspace} {value.run.digest}".encode()
        elif isinstance(value, _NEVER_SENT):
            metadata[_LOCAL] = b""
        return Payload(metadata=metadata, data=msgspec.json.encode(value))

    def from_payload(self, payload: Payload, type_hint: type | None = None) -> Any:
        return _decoder(type_hint).decode(payload.data)


class _Converter(CompositePayloadConverter):
    def __init__(self) -> None:
        usual = DefaultPayloadConverter.default_encoding_payload_converters
        super().__init__(*(_Json() if isinstance(one, JSONPlainPayloadConverter) else one for one in usual))


class _Codec(PayloadCodec, WithSerializationContext):
    """Codecs run outside the workflow's thread and its two-second limit, so this is where the store is read."""

    def __init__(self, store: PayloadStore) -> None:
        self._store = store
        self._run_id: str | None = None

    def with_context(self, context: SerializationContext) -> Self:
        bound = copy(self)
        bound._run_id = getattr(context, "workflow_id", None)
        return bound

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._encode(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [await self._decode(payload) for payload in payloads]

    async def _encode(self, payload: Payload) -> Payload:
        if payload.ByteSize() <= LARGEST_PAYLOAD or _LOCAL in payload.metadata or self._run_id is None:
            return payload
        reference = await self._store.put(self._run_id, payload.data)
        return Payload(metadata={**payload.metadata, _STORED: b""}, data=msgspec.json.encode({"stored": reference}))

    async def _decode(self, payload: Payload) -> Payload:
        metadata = payload.metadata
        if _VERSION in metadata:
            await self._store.load_run(self._run_id, *metadata[_VERSION].decode().split())
        if _STORED not in metadata:
            return payload
        data = await self._store.get(msgspec.json.decode(payload.data)["stored"])
        return Payload(metadata={key: value for key, value in metadata.items() if key != _STORED}, data=data)


def data_converter(store: PayloadStore) -> DataConverter:
    # The SDK asks for a new converter several times a step, and ours has no state.
    return DataConverter(payload_converter_class=cast(type[_Converter], cache(_Converter)), payload_codec=_Codec(store))
