import asyncio
import json

import pytest
from cryptography.fernet import Fernet
from sqlalchemy import select

from stepwell.control.callers import Caller
from stepwell.control.pipelines import publishing
from stepwell.control.sources import Upload, prepare
from stepwell.control.triggers.webhooks import Unverified, find_webhook, receive
from stepwell.store.tables.triggers import deliveries, triggers
from support.steps import put


def test_a_delivery_whose_secret_was_encrypted_with_a_lost_key_is_refused_and_logged(services):
    pipeline = {"id": "hooked", "triggers": [{"type": "webhook", "secret": "SIGNING"}], "steps": [put("a", 1)]}
    prepared = prepare(services.registry, Upload(json.dumps(pipeline).encode()))
    services.database.write_now(publishing.publish_source, services, Caller("default", "ann", "admin"), prepared)
    services.database.write_now(services.vault.put_secret, "default", "SIGNING", "shared with the sender")
    sealed = services.database.read_now(
        lambda store: store.scalar(select(triggers.c.sealed_token).filter_by(event="webhook"))
    )
    token = services.vault.open(sealed).decode()
    (services.settings.home / "secret.key").write_bytes(Fernet.generate_key())

    webhook = services.database.read_now(find_webhook, services.vault, token)
    with pytest.raises(Unverified, match="a key that is lost"):
        asyncio.run(receive(services, webhook, "POST", {}, "", b""))
    assert services.database.read_now(lambda store: store.scalars(select(deliveries.c.verified)).all()) == [False]
