"""Calling the hooks of a piece's trigger, on behalf of a subscription."""

import asyncio
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ....control.services import Services
from ....engine.context import Stream
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ....engine.masking.masker import Masker
from ....engine.results import failure_of, shorten
from ..connections import StoredConnections
from ..key_values import HeldBackValues, Scope, StoredValues
from ..node.pieces import Caller, Declared, Piece, completed, load_piece
from .subscriptions import Subscription

logger = logging.getLogger(__name__)

HOOK_SECONDS = 600


class Hooks:
    """`settings` are the trigger's piece, version, trigger, props and connection."""

    def __init__(self, services: Services, subscription: Subscription, settings: Mapping[str, Json]) -> None:
        self._services, self._subscription, self._settings = services, subscription, settings
        self.masker = Masker([subscription.token(services)])
        owners: dict[Scope, str] = {"COLLECTION": "", "FLOW": subscription.template_id}
        self._store = StoredValues(services, subscription.workspace, owners, self.masker)
        self.held_back = HeldBackValues(services, subscription.workspace, owners, self.masker)
        """What `run` has stored. The other hooks write at once, as their effects on the service are made at once."""
        self._printed: list[str] = []

    async def load(self) -> tuple[Piece, Declared]:
        settings = self._settings
        piece = await load_piece(self._subscription.workspace, settings["piece"], settings["version"], self._write)
        return piece, piece.find("trigger", settings["trigger"])

    async def call(self, hook: str, **context: Json) -> dict[str, Json]:
        """Gives the hook's `output`, and the `schedule` that it asked for."""
        piece, declared = await self.load()
        subscription, settings = self._subscription, self._settings
        request = {
            "call": "trigger",
            "trigger": settings["trigger"],
            "hook": hook,
            "props": completed(declared, settings["props"]),
            "context": {"webhookUrl": subscription.url(self._services), "payload": {}, **context},
        }
        store = self.held_back if hook == "run" else self._store
        secrets = StoredConnections(self._services, subscription.workspace, self.masker)
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
                caller = Caller(subscription.workspace, "trigger", Path(directory), self._write, store, secrets)
                async with asyncio.timeout(HOOK_SECONDS):
                    done: dict[str, Json] = await piece.call(caller, declared, settings["connection"], request)
        except TimeoutError:
            raise StepError(f"{hook} of {piece} timed out after {HOOK_SECONDS} s") from None
        finally:
            if self._printed:
                logger.info("%s printed: %s", piece, self.masker.text("".join(self._printed)))
                self._printed.clear()
        return done

    def explain(self, error: Exception) -> str:
        return shorten(self.masker.text(failure_of(error).message))

    def _write(self, _: Stream, text: str) -> None:
        if logger.isEnabledFor(logging.INFO) and len(self._printed) < 100:
            self._printed.append(text)
