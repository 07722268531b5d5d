"""What a piece's trigger gives back: a list of items, each of which is a firing."""

import time
from collections.abc import Iterator

from sqlalchemy import Connection, select

from ....control.services import Services
from ....control.triggers.firing import Occurrence, Outcome, Verdict, attempt, record
from ....control.triggers.table import Trigger
from ....engine.errors import StepError
from ....engine.jsondata import Json, as_text, normalise, type_name
from ....engine.limits import LOOP_ITEMS
from ....store.blobs import digest_of
from ....store.masking import Masker
from ....store.tables.triggers import firings

DEDUPE_KEY = "_dedupe_key"
DEDUPE_SECONDS = 30
"""As in Activepieces, for which pieces are written: the same key at a later time is a new change to the same thing."""


def items_of(output: Json) -> list[Json]:
    if not isinstance(output, list | None):
        raise StepError(f"the trigger must give a list of items, and gave {type_name(output)}")
    if len(output or ()) > LOOP_ITEMS:
        raise StepError(f"the trigger gave more items at once than the limit of {LOOP_ITEMS:,}")
    return output or []


def fire_items(
    connection: Connection,
    services: Services,
    trigger: Trigger,
    items: list[Json],
    masker: Masker,
    delivery_key: str | None,
) -> None:
    for verdict, key in _verdicts(connection, services, trigger, items, masker, delivery_key):
        reason = verdict.reason and masker.text(verdict.reason)
        record(connection, trigger, Verdict(verdict.outcome, reason, verdict.run_id), key)


def _verdicts(
    connection: Connection,
    services: Services,
    trigger: Trigger,
    items: list[Json],
    masker: Masker,
    delivery_key: str | None,
) -> Iterator[tuple[Verdict, str | None]]:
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
        recent = select(firings.c.run_id).filter_by(trigger_id=trigger.id, held_key=key)
        if first := connection.scalar(recent.where(firings.c.created_at > since).limit(1)):
            yield Verdict(Outcome.DUPLICATE, f"The same {DEDUPE_KEY} has just started the run {first}.", first), key
        else:
            yield attempt(connection, services, trigger, Occurrence(payload, masker=masker)), key
