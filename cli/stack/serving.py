"""Serves the API on a socket that is already listening."""

import asyncio
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
import uvloop

from ...api.server import create_app
from ...app import open_services
from ...control.services import Services
from ...settings import Settings
from .home_locks import HomeLocks
from .ports import LOOPBACK, listen, url_of


def open_home(settings: Settings) -> Services:
    # Two commands that meet on a new home must not both make its tables and its token.
    with HomeLocks(settings).exclusive("opening"):
        return open_services(settings)


@asynccontextmanager
async def serving(services: Services, listener: socket.socket) -> AsyncIterator[None]:
    """Drives uvicorn's steps itself, because `serve` would take over the process's signals."""
    config = uvicorn.Config(
        create_app(services),
        log_config=None,
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=3,
        server_header=False,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])

    async def update_date() -> None:
        """For the Date header. Uvicorn's own loop would wake ten times as often."""
        while True:
            await server.on_tick(0)
            await asyncio.sleep(1)

    clock = asyncio.create_task(update_date())
    try:
        yield
    finally:
        clock.cancel()
        services.stop_waiters()
        await server.shutdown([listener])


@contextmanager
def serve_store(settings: Settings) -> Iterator[str]:
    """The API with no Temporal and no worker, on a thread of this process. Gives its URL."""
    services = open_home(settings)
    listener = listen(LOOPBACK, 0)
    loop = uvloop.new_event_loop()
    done = asyncio.Event()

    async def serve() -> None:
        with listener:
            async with serving(services, listener):
                await done.wait()
        await services.close()

    url = url_of(listener)
    thread = threading.Thread(target=loop.run_until_complete, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
