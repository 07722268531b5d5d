"""Tells Temporal what the outbox holds. Each message is harmless to send twice, and is removed once it has arrived."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row
from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ...store import outbox, runs
from ...workflows.labels import WORKFLOW, start_options
from ...workflows.messages import RunStart
from ..backpressure import CALM_SECONDS
from ..services import Services
from .starting import start_of

logger = logging.getLogger(__name__)

_AT_ONCE = 32
# The starts that triggers made have a lane of their own, or an approval would wait behind a burst of webhooks. It is
# narrow, so that their backlog stays in the store, and leaves Temporal time for the runs that have begun.
_FIRED_AT_ONCE = 8
_TRICKLE_SECONDS = 1
_RPC_TIMEOUT = timedelta(seconds=5)
_REMOVE_AFTER_SECONDS = 0.2
_RETRY_SECONDS = 0.5

_Message = tuple[Row[Any], RunStart | None, bool]
"""A message, the workflow's input if it is a start, and whether its run is still open."""


@dataclass
class _Lane:
    fired: bool
    width: int
    sending: int = 0
    has_more: bool = False

    @property
    def room(self) -> int:
        """None until half is free, so that one read serves several messages."""
        return self.width - self.sending if self.sending <= self.width // 2 else 0


class OutboxDispatcher:
    def __init__(self, services: Services, client: Client, *, fire_triggers: bool) -> None:
        self._services, self._client = services, client
        self._lanes = [_Lane(False, _AT_ONCE), *([_Lane(True, _FIRED_AT_ONCE)] if fire_triggers else [])]
        self._in_hand: set[int] = set()
        self._sent: list[int] = []
        self._complained = False
        self._next_trickle = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    async def send_pending(self) -> None:
        for lane in self._lanes:
            lane.has_more = True
            if (room := lane.room) and not (lane.fired and self._gives_way()):
                letters = await self._letters(lane, room)
                lane.has_more = len(letters) == room
                for letter in letters:
                    self._in_hand.add(letter[0].id)
                    lane.sending += 1
                    self._services.spawn(self._deliver(lane, *letter))

    def _gives_way(self) -> bool:
        """During a rush of deliveries, their runs only trickle out."""
        loop = asyncio.get_running_loop()
        if self._alarm:
            self._alarm.cancel()
        if self._services.backpressure.is_on and loop.time() < self._next_trickle:
            self._alarm = loop.call_later(CALM_SECONDS, self._services.outbox_filled.set)
            return True
        self._next_trickle = loop.time() + _TRICKLE_SECONDS
        return False

    async def _letters(self, lane: _Lane, room: int) -> list[_Message]:
        database = self._services.database
        messages = await database.read_inline(outbox.pending, list(self._in_hand), room, fired=lane.fired)
        return await database.read(self._fill_in, messages) if messages else []

    def _fill_in(self, connection: Connection, messages: Sequence[Row[Any]]) -> list[_Message]:
        letters: list[_Message] = []
        for message in messages:
            run = runs.by_id(connection, message.run_id)
            is_open = run is not None and run.finished_at is None
            start = start_of(connection, self._services, run) if run and is_open and message.kind == "start" else None
            letters.append((message, start, is_open))
        return letters

    async def _deliver(self, lane: _Lane, message: Row[Any], start: RunStart | None, is_open: bool) -> None:
        try:
            # Temporal forgets a closed workflow in time, so it is the store that keeps a run from starting again.
            arrived = not is_open or await self._send(message, start)
        finally:
            lane.sending -= 1
            if lane.has_more and lane.room:
                self._services.outbox_filled.set()
        if not arrived:
            await asyncio.sleep(_RETRY_SECONDS)
            self._in_hand.discard(message.id)
            self._services.outbox_filled.set()
            return
        self._sent.append(message.id)
        if len(self._sent) == 1:
            # Later, and together, so that it costs the run no write.
            await asyncio.sleep(_REMOVE_AFTER_SECONDS)
            sent, self._sent = self._sent, []
            try:
                await self._services.database.write(outbox.remove, sent)
            finally:
                self._in_hand.difference_update(sent)

    async def _send(self, message: Row[Any], start: RunStart | None) -> bool:
        handle = self._client.get_workflow_handle(message.run_id)
        try:
            if start:
                options = start_options(start)
                options["task_queue"] = self._services.settings.task_queue
                await self._client.start_workflow(
                    WORKFLOW, start, request_eager_start=True, rpc_timeout=_RPC_TIMEOUT, **options
                )
            elif message.kind == "cancel":
                await handle.cancel(reason=message.argument, rpc_timeout=_RPC_TIMEOUT)
            else:
                arguments = [] if message.argument is None else [message.argument]
                await handle.signal(message.kind, args=arguments, rpc_timeout=_RPC_TIMEOUT)
        except WorkflowAlreadyStartedError:
            pass
        except Exception as error:
            # Not found is usual: a signal may overtake the start of its workflow.
            usual = isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND and not start
            if not (usual or self._complained):
                self._complained = True
                logger.warning(
                    "Temporal did not take a %s for run %s, so it is kept: %s", message.kind, handle.id, error
                )
            return False
        self._complained = False
        return True
