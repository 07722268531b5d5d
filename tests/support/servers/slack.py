"""A stand-in for Slack on loopback: the Web API's methods that Stepwell calls, and Socket Mode on a real WebSocket.

It has one team with one app, and refuses what Slack's documentation says that Slack refuses.
"""

import itertools
import json
import threading
import uuid
from contextlib import suppress
from urllib.parse import parse_qsl

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from support.servers.mock_server import MockServer, Reply
from support.waiting import wait_for

TEAM, APP = "T0001", "A0001"


def within(data):
    """Every map in it."""
    if isinstance(data, dict):
        yield data
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from within(inner)


def words(message):
    return "\n".join(one["text"] for one in within(message["blocks"]) if one.get("type") == "text")


def buttons(message):
    return {one["text"]["text"]: one for one in within(message["blocks"]) if one.get("type") == "button"}


def _fault_in(blocks):
    if len(json.dumps(blocks, ensure_ascii=False)) > 13_000:
        return "msg_blocks_too_long"
    parts = list(within(blocks))
    is_empty = any(one.get("text") == "" or one.get("elements") == [] for one in parts)
    actions = [one["action_id"] for one in parts if "action_id" in one]
    is_long = any(len(one.get("value", "")) > 2000 or len(one.get("url", "")) > 3000 for one in parts)
    return "invalid_blocks" if len(blocks) > 50 or is_empty or is_long or len(set(actions)) < len(actions) else None


class Slack:
    """A context manager. `api_url` is for STEPWELL_SLACK_API_URL."""

    def __init__(self):
        self.channels, self.users, self.messages = {}, {}, []
        self.bot_tokens, self.app_tokens = set(), set()
        self.sockets = []
        """The open ones, each with its `token`."""
        self.faults = {}
        """By a method and a channel's name: a reply that it gets instead, for as long as it is here."""
        self._tickets, self._acknowledged, self._private, self._numbers = {}, set(), {}, itertools.count(1)

    def __enter__(self):
        self.web = MockServer(self._answer).__enter__()
        self.api_url = f"{self.web.url}/api/"
        self._server = serve(self._connected, "127.0.0.1", 0, process_request=self._admit, close_timeout=0.1)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self.web.__exit__()

    def new_token(self, kind):
        token = f"{kind}-{uuid.uuid4().hex}"
        {"xoxb": self.bot_tokens, "xapp": self.app_tokens}[kind].add(token)
        return token

    def new_channel(self):
        number = next(self._numbers)
        self.channels[f"#room-{number}"] = f"C{number:08}"
        return f"#room-{number}"

    def new_user(self, email, **more):
        user = {"id": f"U{next(self._numbers):08}", "team_id": TEAM, "deleted": False, "is_bot": False}
        self.users[user["id"]] = user | {"is_email_confirmed": True, "profile": {"email": email}} | more
        return user["id"]

    def posted(self, channel, count=1):
        """Waits for so many messages. An update changes them in place."""

        def found():
            return [one for one in self.messages if one["channel"] == self.channels[channel]]

        wait_for(lambda: len(found()) >= count)
        return found()

    def connections(self, token, count=1):
        def found():
            return [one for one in self.sockets if one.token == token]

        wait_for(lambda: len(found()) == count)
        return found()

    def click(self, socket, user, message, button):
        """Returns once it is acknowledged. Gives a function that waits for the private reply."""
        envelope, pressed = str(uuid.uuid4()), buttons(message)[button] if isinstance(button, str) else button
        action = {name: pressed[name] for name in ("type", "action_id", "text", "value") if name in pressed}
        payload = {
            "type": "block_actions",
            "api_app_id": APP,
            "team": {"id": TEAM, "domain": "acme"},
            "user": {"id": user, "username": "someone", "team_id": self.users[user]["team_id"]},
            "container": {"type": "message", "message_ts": message["ts"], "channel_id": message["channel"]},
            "channel": {"id": message["channel"]},
            "message": {"type": "message", "ts": message["ts"], "text": message["text"], "blocks": message["blocks"]},
            "response_url": f"{self.web.url}/actions/{envelope}",
            "actions": [action | {"block_id": "x", "action_ts": "1700000000.000001"}],
        }
        wrapped = {"type": "interactive", "envelope_id": envelope, "accepts_response_payload": False}
        socket.send(json.dumps(wrapped | {"payload": payload}))
        wait_for(lambda: envelope in self._acknowledged)

        def private_reply():
            reply = wait_for(lambda: self._private.get(envelope))
            assert (reply["response_type"], reply["replace_original"]) == ("ephemeral", False)
            return words(reply)

        return private_reply

    def _admit(self, socket, request):
        socket.token = self._tickets.pop(dict(parse_qsl(request.path.partition("?")[2])).get("ticket"), None)
        return None if socket.token else socket.respond(401, "A ticket is good once.")

    def _connected(self, socket):
        self.sockets.append(socket)
        with suppress(ConnectionClosed):
            hello = {"type": "hello", "num_connections": len(self.sockets), "connection_info": {"app_id": APP}}
            socket.send(json.dumps(hello))
            for text in socket:
                self._acknowledged.add(json.loads(text)["envelope_id"])
        self.sockets.remove(socket)

    def _answer(self, request):
        name = request.path.rpartition("/")[2]
        if request.path.startswith("/actions/"):
            self._private[name] = request.json
            return Reply({"ok": True})
        is_json = request.headers.get("Content-Type", "").startswith("application/json")
        takes_json = name != "users.info"
        given = (request.json if takes_json else {}) if is_json else dict(parse_qsl(request.body.decode()))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if fault := self.faults.get((name, given.get("channel"))):
            return fault(request) if callable(fault) else fault
        if token not in (self.app_tokens if name.startswith("apps.") else self.bot_tokens):
            answer = "not_allowed_token_type" if token in self.app_tokens | self.bot_tokens else "invalid_auth"
        else:
            answer = _fault_in(given.get("blocks", [])) or getattr(self, f"_{name.replace('.', '_')}")(token, given)
        return Reply({"ok": False, "error": answer} if isinstance(answer, str) else {"ok": True, **answer})

    def _apps_connections_open(self, token, _):
        self._tickets[ticket := uuid.uuid4().hex] = token
        return {"url": f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}/link/?ticket={ticket}&app_id={APP}"}

    def _auth_test(self, *_):
        return {"team_id": TEAM, "user_id": "U0BOT", "bot_id": "B0001"}

    def _users_info(self, _, given):
        return {"user": self.users[given["user"]]} if given.get("user") in self.users else "user_not_found"

    def _chat_postMessage(self, _, given):
        if (channel := self.channels.get(given["channel"], given["channel"])) not in self.channels.values():
            return "channel_not_found"
        self.messages.append(message := given | {"channel": channel, "ts": f"1700000000.{next(self._numbers):06}"})
        return {"channel": channel, "ts": message["ts"], "message": message}

    def _chat_update(self, _, given):
        """It takes a channel's id, and not its name."""
        for message in self.messages:
            if (message["channel"], message["ts"]) == (given["channel"], given["ts"]):
                message.update(given)
                return {"channel": given["channel"], "ts": given["ts"]}
        return "message_not_found"
