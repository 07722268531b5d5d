"""The transport to an MCP server that is a program: JSON-RPC on its stdin and stdout, one message a line.

The SDK's `stdio_client` would start the program itself, where the watchdog does not know of it.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TextIO

from anyio import create_memory_object_stream
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from ...activities.processes.launcher import open_process
from ...activities.processes.sandbox import Launch

_EXIT_SECONDS = 2
_SURROGATE = re.compile(r"\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


@asynccontextmanager
async def stdio_transport(
    launch: Launch, folder: str, errors: TextIO
) -> AsyncIterator[tuple[ObjectReceiveStream[SessionMessage], ObjectSendStream[SessionMessage]]]:
    async with open_process(launch.command, env=launch.environment, cwd=folder, stderr=errors) as server:
        to_client, incoming = create_memory_object_stream[SessionMessage]()
        outgoing, from_client = create_memory_object_stream[SessionMessage]()

        # Whichever ends closes `to_client`, which fails the calls that wait for an answer.
        async def read() -> None:
            with to_client:
                async for line in server.stdout:
                    if message := _parse(line.decode(errors="replace")):
                        await to_client.send(message)

        async def write() -> None:
            with to_client, from_client:
                async for one in from_client:
                    server.stdin.write(f"{one.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode())
                    await server.stdin.drain()
                server.stdin.write_eof()

        tasks = asyncio.create_task(read()), asyncio.create_task(write())
        try:
            with incoming, outgoing:
                yield incoming, outgoing
            # The protocol has a server end at the end of its input, before it is sent a signal.
            await server.process.wait(_EXIT_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def _parse(line: str) -> SessionMessage | None:
    """None for a stray print. An answer with half an emoji is mended, or its call would wait for ever."""
    for text in (line, _SURROGATE.sub(r"\\ufffd", line)):
        with suppress(ValueError):
            return SessionMessage(jsonrpc_message_adapter.validate_json(text, by_name=False))
    return None
