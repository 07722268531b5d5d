"""Short ways to publish a pipeline with a trigger, and to send it what it listens for."""

import hmac
import json
import uuid
from contextlib import closing

import httpx2

from stepwell.store.database import Database
from support.stack import ok
from support.steps import put

_outside = httpx2.Client(trust_env=False, timeout=120)


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def store_of(stack):
    """For what only the passing of days would otherwise bring about."""
    return closing(Database(stack.env.get("STEPWELL_DATABASE_URL") or f"sqlite:///{stack.home / 'stepwell.db'}"))


def signature(key, body):
    return "sha256=" + hmac.digest(key.encode(), body, "sha256").hex()


def emit(stack, event, payload=None, **more):
    return ok(stack.api.post("/events", json={"event": event, "payload": payload, **more}))


class Triggered:
    """A published pipeline with one trigger."""

    def __init__(self, stack, trigger, *steps, **fields):
        self.stack = stack
        self.id = stack.publish(*(steps or [put("done", True)]), triggers=[trigger], **{"id": unique("p"), **fields})
        self.token = self.trigger().get("token")

    def trigger(self, **params):
        (only,) = self.stack.items("/triggers", templateId=self.id, **params)
        return only

    def switch(self, enabled):
        return ok(self.stack.api.patch(f"/triggers/{self.trigger()['id']}", json={"enabled": enabled}))

    def runs(self):
        return self.stack.items("/runs", templateId=self.id, limit=1000)[::-1]

    def firings(self):
        return self.stack.items("/firings", templateId=self.id)[::-1]

    def outcomes(self):
        return [firing["outcome"] for firing in self.firings()]

    def deliveries(self):
        return self.stack.items("/deliveries", templateId=self.id)[::-1]

    def input_of(self, verdict):
        return self.stack.get({"id": verdict["runId"]})["input"]

    def post(self, body=None, headers=None, *, key=None, signed=True, query=""):
        body = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        signing = {"X-Hub-Signature-256": signature(key or self.token, body)} if signed else {}
        headers = {"Content-Type": "application/json", **signing, **(headers or {})}
        return _outside.post(f"{self.stack.url}/webhooks/{self.token}{query}", content=body, headers=headers)
