"""A stack's life: it starts the API and the worker, keeps Temporal running, and stops them in order."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from functools import partial

from ...activities.locks import FileLock
from ...app import connect
from ...control.logs import tell
from ...control.outages import retry_call_while_down, retry_while_down
from ...control.pipelines.outdated_steps import warn_of_outdated_steps
from ...control.services import Services
from ...control.shortages import Shortage, shortage
from ...engine.errors import StepwellError
from ...worker import PipelineWorker
from ..output import counted
from .home_locks import HomeLocks, StackRecord
from .ports import url_of
from .serving import serving
from .temporal import EmbeddedTemporal

CTRL_C_DRAIN_SECONDS = 5


class Supervisor:
    def __init__(
        self, services: Services, temporal: EmbeddedTemporal | None, *, temporary: bool, with_worker: bool
    ) -> None:
        self._settings = settings = services.settings
        self._services = services
        self._temporal = temporal
        self._temporary = temporary
        self._with_worker = with_worker
        self._address = temporal.address if temporal else str(settings.temporal_address)
        self._url = ""
        self._locks = HomeLocks(settings)
        self._worker: PipelineWorker | None = None
        self._record_lock: FileLock | None = None
        self._stopping = asyncio.Event()
        self._drain_seconds = settings.drain_seconds
        self._failure: Exception | None = None

    async def run(
        self, listener: socket.socket, stop_signals: list[signal.Signals], on_ready: Callable[[StackRecord], None]
    ) -> None:
        for number in stop_signals:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        self._url = self._services.url = url_of(listener)
        self._services.serves_api = True
        if self._temporal:
            self._services.temporal_ui_url = self._temporal.ui_url
        try:
            async with serving(self._services, listener):
                supervising = asyncio.create_task(self._supervise(on_ready))
                await self._stopping.wait()
                await self._drain()
                supervising.cancel()
        finally:
            await self._services.close()
            self._remove_record()
        if self._failure:
            raise self._failure

    async def _supervise(self, on_ready: Callable[[StackRecord], None]) -> None:
        """Goes on through the drain, when steps still need Temporal to take their results."""
        try:
            await self._start()
            if not self._stopping.is_set():
                self._write_record()
                on_ready(self._record())
                if not self._temporary:
                    self._services.spawn(warn_of_outdated_steps(self._services))
            while True:
                await asyncio.sleep(0.03 if self._temporary else 0.5)
                await retry_while_down(self._look_after_parts)
        except Exception as error:
            self._failure = error
            self._stopping.set()

    async def _look_after_parts(self) -> None:
        if self._temporal and not self._temporal.alive:
            await self._restart(self._temporal)
        if self._stopping.is_set():
            return
        if self._record_lock is None:
            self._write_record()
        elif self._temporary and self._locks.retire_if_unwanted(self._record_lock):
            self._stopping.set()

    async def _start(self) -> None:
        if self._temporal:
            await asyncio.to_thread(self._temporal.wait_ready)
        reach = partial(connect, self._services, self._address, fire_triggers=not self._temporary)
        await retry_while_down(reach, 0 if self._temporary else self._settings.start_seconds)
        if self._with_worker and not self._stopping.is_set():
            worker = PipelineWorker(self._services)
            await worker.start()
            self._worker = worker
            self._services.spawn(self._stop_with(worker))

    async def _stop_with(self, worker: PipelineWorker) -> None:
        """A stack whose worker has died would look healthy and run nothing."""
        try:
            await worker.stopped()
        except Exception as error:
            self._failure = StepwellError(f"The worker stopped: {error}")
            self._worker = None
        self._stopping.set()

    async def _restart(self, temporal: EmbeddedTemporal) -> None:
        if short := shortage(self._settings):
            raise Shortage(short)
        tell(self._settings, "Temporal has stopped. Starting it again ...")
        temporal.start()
        try:
            await retry_while_down(partial(asyncio.to_thread, temporal.wait_ready))
        except StepwellError:
            if short := shortage(self._settings):
                raise Shortage(short) from None
            raise
        if temporal.address != self._address:
            raise StepwellError(f"Another program took Temporal's address, {self._address}. Start the stack again.")
        if (stale := self._record_lock) and not self._stopping.is_set():
            self._record_lock = await retry_call_while_down(partial(self._record().write, self._settings))
            stale.close()

    def _record(self) -> StackRecord:
        ui_url, temporal_pid = (self._temporal.ui_url, self._temporal.pid) if self._temporal else (None, None)
        return StackRecord(self._url, self._address, ui_url, os.getpid(), temporal_pid, self._temporary)

    def _write_record(self) -> None:
        """Of several `up`s on one home, one has the stack file, and another takes it when that one stops."""
        with self._locks.exclusive():
            if not StackRecord.read(self._settings):
                self._record_lock = self._record().write(self._settings)

    def _remove_record(self) -> None:
        with self._locks.exclusive():
            if not StackRecord.read(self._settings):
                self._settings.stack_file.unlink(missing_ok=True)

    def _on_signal(self, number: int) -> None:
        if not self._stopping.is_set():
            if number == signal.SIGINT:
                self._drain_seconds = min(self._drain_seconds, CTRL_C_DRAIN_SECONDS)
            self._stopping.set()
        elif self._worker:
            tell(self._settings, "Interrupting all steps.")
            self._worker.interrupt_all()

    async def _drain(self) -> None:
        if self._record_lock:
            self._record_lock.release()
        if self._worker and (running := self._worker.running_steps):
            tell(
                self._settings,
                f"Stopping. Waiting up to {self._drain_seconds:g} s for {counted(running, 'running step')}, "
                "and to the end for any that is not idempotent. Ctrl-C or SIGTERM again interrupts them.",
            )
        elif not self._failure:
            tell(self._settings, "Stopping.")
        if self._worker:
            await self._worker.drain(self._drain_seconds)
