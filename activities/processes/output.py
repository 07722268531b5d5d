"""A process's output: logged as it comes, and held only as far as it is needed."""

import codecs
from collections.abc import Collection

from ...engine.context import StepContext
from ...engine.errors import StepError
from ...engine.limits import MB, VALUE_BYTES
from ..excerpts import tail
from .process import Channel

_CHANNELS: tuple[Channel, ...] = ("stdout", "stderr")
_TAIL_CHARS = 1_500
_UNNEEDED_BYTES = MB


class Capture:
    """An `on_output` for `run_process`. A channel that is `needed` fails the step once it passes the value limit."""

    def __init__(self, ctx: StepContext, needed: Collection[Channel]) -> None:
        self._ctx = ctx
        self._needed = needed
        self._decoders = {channel: codecs.getincrementaldecoder("utf-8")("backslashreplace") for channel in _CHANNELS}
        self._tails = dict.fromkeys(_CHANNELS, "")
        self._held = {channel: bytearray() for channel in _CHANNELS}

    def __call__(self, channel: Channel, data: bytes) -> None:
        self._log(channel, self._decoders[channel].decode(data))
        if (held := self._held.get(channel)) is None:
            return
        held += data
        if channel not in self._needed:
            if len(held) > _UNNEEDED_BYTES:
                del self._held[channel]
        elif len(held) > VALUE_BYTES:
            limit = f"the limit of {VALUE_BYTES // MB} MB for one value"
            raise StepError(f"{channel} is larger than {limit}. Write it to a file instead", retry=False)

    def finish(self) -> None:
        for channel, decoder in self._decoders.items():
            self._log(channel, decoder.decode(b"", final=True))

    def held(self, channel: Channel) -> bytearray | None:
        """None if it was long and not needed."""
        return self._held.get(channel)

    def last_output(self) -> str:
        """To end an error's message with."""
        tails = {channel: tail(text, _TAIL_CHARS) for channel, text in self._tails.items()}
        return "".join(f"\n{channel}: {tails[channel]}" for channel in reversed(_CHANNELS) if tails[channel])

    def _log(self, channel: Channel, text: str) -> None:
        if text:
            self._ctx.write(channel, text)
            self._tails[channel] = (self._tails[channel] + text)[-4 * _TAIL_CHARS :]
