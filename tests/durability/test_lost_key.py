import asyncio
import json

import pytest
from cryptography.fernet import Fernet
from sqlalchemy import select

from stepwell.control import publishing
from stepwell.control.access import Caller
from stepwell.control.sources import Upload, prepare
from stepwell.control.triggers.webhooks import Unverified, find_webhook, receive
from stepwell.store.tables.triggers import deliveries, triggers
from support.steps import put


def test_a_delivery_whose_secret_was_encrypted_with_a_lost_key_is_refused_and_logged(hub):
    pipeline = {"id": "hooked", "triggers": [{"type": "webhook", "secret": "SIGNING"}], "steps": [put("a", 1)]}
    prepared = prepare(hub.registry, Upload(json.dumps(pipeline).encode()))
    hub.database.write_now(publishing.publish_source, hub, Caller("default", "ann", "admin"), prepared)
    hub.database.write_now(hub.vault.put_secret, "default", "SIGNING", "shared with the sender")
    sealed = hub.database.read_now(
        lambda store: store.scalar(select(triggers.c.sealed_token).filter_by(event="webhook"))
    )
    token = hub.vault.open(sealed).decode()
    (hub.settings.home / "secret.key").write_bytes(Fernet.generate_key())

    webhook = hub.database.read_now(find_webhook, hub, token)
    with pytest.raises(Unverified, match="a key that is lost"):
        asyncio.run(receive(hub, webhook, "POST", {}, "", b""))
    assert hub.database.read_now(lambda store: store.scalars(select(deliveries.c.verified)).all()) == [False]
