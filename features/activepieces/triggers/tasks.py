"""The tasks of a subscription: enabling and disabling its piece's trigger, polling it, and handing it requests."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from ....control.runs.sent_secrets import masker_for_steps
from ....control.services import Services
from ....control.triggers.firing import Occurrence, Outcome, Verdict, attempt, record, record_unreadable
from ....control.triggers.table import Trigger
from ....engine.errors import Conflict, StepError
from ....engine.jsondata import Json, as_text, decode, normalise, type_name
from ....engine.limits import LOOP_ITEMS
from ....engine.masking.masker import Masker
from ....store import triggers
from ....store.blobs import digest_of
from ..node.pieces import completed
from . import queries
from .hooks import Hooks
from .queries import PIECE, InboxRow
from .subscriptions import POLLING, WEBHOOK, Subscription, Task, find_subscriptions, next_slot, save

DEDUPE_KEY = "_dedupe_key"
DEDUPE_SECONDS = 30
"""As in Activepieces, for which pieces are written: the same key at a later time is a new change to the same thing."""
_TRIES_TO_DISABLE = 5
_TRIES_TO_DELIVER = 36
"""With the waits below, about a day."""
_LONGEST_WAIT = {Task.DELIVER: 3600}
_USUAL_LONGEST_WAIT = 300


class SubscriptionTask:
    """One task. The caller holds the subscription's lease."""

    def __init__(self, services: Services, subscription: Subscription, task: Task, delivery: InboxRow | None) -> None:
        self._services, self._subscription, self._task, self._delivery = services, subscription, task, delivery
        self._state = subscription.state
        self._hooks = Hooks(services, subscription, subscription.state.told or subscription.wanted or {})

    async def carry_out(self) -> None:
        work = {
            Task.ENABLE: self._enable,
            Task.DISABLE: self._disable,
            Task.FORGET: self._forget,
            Task.POLL: self._poll,
            Task.RENEW: self._renew,
            Task.DELIVER: self._deliver,
        }
        try:
            await work[self._task]()
        except (Conflict, OperationalError):
            raise
        except Exception as error:
            await self._fail(self._hooks.explain(error))

    async def _enable(self) -> None:
        subscription, state = self._subscription, self._state
        piece, declared = await self._hooks.load()
        if declared.get("type") not in (POLLING, WEBHOOK):
            kind = f"{declared['name']} of {piece} is a trigger of the type {declared.get('type')}"
            raise StepError(f"{kind}, and only POLLING and WEBHOOK run here")
        wanted = subscription.wanted or {}
        completed(declared, wanted["props"])
        state.told = wanted
        state.kind, state.handshake = declared["type"], declared.get("handshakeConfiguration") or {}
        state.token_digest, state.base_url = subscription.token_digest, self._services.base_url
        await self._save()
        done = await self._hooks.call("onEnable", isRepublish=state.keeps_cursor)
        state.timing = _timing(done.get("schedule") if state.kind == POLLING else declared.get("renewConfiguration"))
        state.is_ready = True
        state.enabled_at = state.called_at = time.time()
        await self._succeed()

    async def _disable(self) -> None:
        was_ready, told, wanted = self._state.is_ready, self._state.told or {}, self._subscription.wanted
        if was_ready:
            self._state.keeps_cursor = wanted == told | {"version": wanted and wanted["version"]}
        if was_ready and wanted and self._state.kind == POLLING:
            # Enabling starts the cursor afresh, which would pass over what has come since the last poll.
            with suppress(StepError):
                await self._poll()
        try:
            await self._hooks.call("onDisable")
        except StepError as error:
            if was_ready and self._state.failures + 1 < _TRIES_TO_DISABLE:
                raise
            if was_ready:
                reason = f"The piece could not be disabled, so its service may still call: {self._hooks.explain(error)}"
                await self._services.database.write(self._tell, reason)
        self._state.told, self._state.is_ready = None, False
        await (self._succeed() if was_ready else self._save())

    async def _forget(self) -> None:
        await self._services.database.write(queries.remove_subscription, self._subscription.id)

    async def _poll(self) -> None:
        began = time.time()
        items = _items_of((await self._hooks.call("run")).get("output"))
        self._state.called_at = began
        await self._succeed(partial(self._fire, items=items))

    async def _renew(self) -> None:
        await self._hooks.call("onRenew")
        self._state.called_at = time.time()
        await self._succeed()

    async def _deliver(self) -> None:
        assert self._delivery
        request = decode(self._services.vault.open(self._delivery.sealed_request))
        self._hooks.masker.add(masker_for_steps(Masker(), None, {"query": request["queryParams"]}).secrets)
        items = _items_of((await self._hooks.call("run", payload=request)).get("output"))
        await self._save(partial(self._fire, items=items))

    def _fire(self, connection: Connection, items: list[Json]) -> None:
        """The runs, the piece's cursor and the end of the delivery are one commit."""
        [now] = find_subscriptions(connection, trigger_id=self._subscription.id)
        if not now.trigger or not now.is_on:
            return
        delivery = self._delivery
        masker, delivery_key = self._hooks.masker, delivery.dedupe_key if delivery else None
        for verdict, key in _verdicts(connection, self._services, now.trigger, items, masker, delivery_key):
            record(connection, now.trigger, verdict.masked(masker), key)
        self._hooks.held_back.commit(connection)
        if delivery:
            queries.remove_delivery(connection, delivery.id)

    async def _succeed(self, also: Callable[[Connection], None] | None = None) -> None:
        state = self._state
        state.error, state.failures, state.failed_for, state.retry_at = None, 0, None, 0
        await self._save(also)

    async def _fail(self, message: str) -> None:
        if self._delivery:
            await self._services.database.write(self._put_off, self._delivery, message)
            return
        state, is_news = self._state, message != self._state.error
        state.error, state.failed_for = message, self._subscription.wanted
        state.failures += 1
        state.retry_at = self._after(state.failures)
        reason = f"The piece failed to {self._task.name.lower()}, and will be tried again: {message}"
        await self._save(partial(self._tell, reason=reason) if is_news else None)

    def _put_off(self, connection: Connection, delivery: InboxRow, message: str) -> None:
        failures = delivery.failures + 1
        if failures >= _TRIES_TO_DELIVER:
            queries.remove_delivery(connection, delivery.id)
            self._tell(connection, f"A request is dropped, as the piece has failed on it for a day: {message}")
            return
        queries.postpone_delivery(connection, delivery.id, failures, self._after(failures))
        if failures == 1:
            self._tell(connection, f"The piece failed on a request, and will be given it again: {message}")

    def _after(self, failures: int) -> float:
        return time.time() + min(1 << min(failures - 1, 20), _LONGEST_WAIT.get(self._task, _USUAL_LONGEST_WAIT))

    def _tell(self, connection: Connection, reason: str) -> None:
        subscription = self._subscription
        if subscription.trigger:
            record(connection, subscription.trigger, Verdict(Outcome.REFUSED, reason))
        else:
            record_unreadable(connection, subscription.workspace, PIECE, f"{subscription.template_id}: {reason}")

    async def _save(self, also: Callable[[Connection], None] | None = None) -> None:
        def commit(connection: Connection) -> None:
            save(connection, self._subscription)
            if also:
                also(connection)

        await self._services.transact(commit)
        self._subscription.revision += 1


def _items_of(output: Json) -> list[Json]:
    if not isinstance(output, list | None):
        raise StepError(f"the trigger must give a list of items, and gave {type_name(output)}")
    if len(output or ()) > LOOP_ITEMS:
        raise StepError(f"the trigger gave more items at once than the limit of {LOOP_ITEMS:,}")
    return output or []


def _verdicts(
    connection: Connection,
    services: Services,
    trigger: Trigger,
    items: list[Json],
    masker: Masker,
    delivery_key: str | None,
) -> Iterator[tuple[Verdict, str | None]]:
    """Each item is a firing, whose verdict and key must be recorded before the next is tried."""
    since = time.time() - DEDUPE_SECONDS
    for index, item in enumerate(items):
        try:
            payload = normalise(item if isinstance(item, dict) else {"value": item})[0]
        except ValueError as error:
            yield Verdict(Outcome.REFUSED, f"An item cannot be a run's input: {error}."), None
            continue
        if (own_key := payload.pop(DEDUPE_KEY, None)) in (None, ""):
            key = delivery_key and f"{delivery_key} {index}"
            yield attempt(connection, services, trigger, Occurrence(payload, key, masker=masker)), key
            continue
        key = digest_of(as_text(own_key).encode())
        if first := triggers.last_started_by_key(connection, trigger.id, key, since):
            yield Verdict(Outcome.DUPLICATE, f"The same {DEDUPE_KEY} has just started the run {first}.", first), key
        else:
            yield attempt(connection, services, trigger, Occurrence(payload, masker=masker)), key


def _timing(wanted: Json) -> dict[str, str]:
    """A piece's schedule, in the fields of ours."""
    from cronsim import CronSimError

    wanted = wanted or {}
    if wanted.get("intervalMs"):
        timing = {"every": f"{math.ceil(wanted['intervalMs'] / 1000)}s"}
    elif wanted.get("cronExpression"):
        timing = {"cron": wanted["cronExpression"], "timezone": wanted.get("timezone") or "UTC"}
    else:
        return {}
    try:
        next_slot(timing, time.time())
    except (CronSimError, KeyError, ValueError) as error:
        raise StepError(f"the piece asks for the schedule {timing}, which cannot be read: {error}") from None
    return timing
