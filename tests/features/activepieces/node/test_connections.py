import base64
import json
import time
from urllib.parse import parse_qsl

import pytest

from stepwell.features.activepieces.node.connections import Connection
from support.pieces import connect
from support.servers.mock_server import MockServer, Reply
from support.steps import for_each, step


def use(name, **fields):
    return step("use", "test.connection", {"name": name}, outputKey="value", **fields)


def send_token(url):
    return step("send", "http.request", {"url": f"{url}/api", "headers": {"Authorization": "{{ value.access_token }}"}})


def expired(url, **more):
    tokens = {"access_token": "access-0", "refresh_token": "refresh-0", "expires_in": 3600, "claimed_at": 1}
    client = {"client_id": "the-client", "client_secret": "client-secret", "token_url": f"{url}/token"}
    return {"type": "OAUTH2", **tokens, **client, **more}


class TokenServer:
    """Each refresh token is good for one use."""

    def __init__(self, life=3600):
        self.issued, self.life = 0, life

    def __call__(self, request):
        if request.path != "/token":
            return Reply({})
        if dict(parse_qsl(request.body.decode())).get("refresh_token", "") not in ("", f"refresh-{self.issued}"):
            return Reply({"error": "invalid_grant"}, 400)
        self.issued += 1
        tokens = {"access_token": f"access-{self.issued}", "refresh_token": f"refresh-{self.issued}"}
        return Reply(tokens | {"expires_in": self.life})


@pytest.mark.parametrize(
    ("secret", "shown"),
    [
        ("xoxb-token\n", {"type": "SECRET_TEXT", "secret_text": "***"}),
        ("907531", {"type": "SECRET_TEXT", "secret_text": "***"}),
        ({"type": "secret_text", "secret_text": "inner"}, {"type": "SECRET_TEXT", "secret_text": "***"}),
        (
            {"type": "BASIC_AUTH", "username": "bob", "password": "hunt"},
            {"type": "BASIC_AUTH", "username": "bob", "password": "***"},
        ),
        (
            {"site": "https://a.example", "hook": "https://a.example/abc", "region": "eu", "pin": 4711},
            {
                "type": "CUSTOM_AUTH",
                "props": {"site": "https://a.example", "hook": "***", "region": "eu", "pin": "***"},
            },
        ),
    ],
)
def test_a_connection_is_typed_and_its_inner_values_are_masked(stack, secret, shown):
    assert stack.run(use(connect(stack, secret)))["state"]["value"] == shown


@pytest.mark.parametrize(
    ("secret", "message"),
    [
        ('{"token": "abc",}', "is not valid JSON"),
        ({"type": "BASIC_AUTH", "username": "bob"}, "needs password"),
        ({"type": "OAUTH2", "refresh_token": "refresh-0"}, "needs token_url and client_id"),
    ],
)
def test_a_malformed_connection_is_told_what_it_lacks(stack, secret, message):
    assert message in stack.run(use(connect(stack, secret)), status="failed")["error"]


def test_a_piece_gets_its_connection_in_the_shape_that_it_was_written_for():
    token = Connection("c", "abc", {"type": "SECRET_TEXT", "secret_text": "abc"})
    assert token.auth_for([{"type": "SECRET_TEXT"}], typed=True) == token.value
    assert token.auth_for([{"type": "SECRET_TEXT"}], typed=False) == "abc"
    assert token.auth_for([{"type": "OAUTH2"}, {"type": "CUSTOM_AUTH"}], typed=True)["access_token"] == "abc"
    key_file = Connection("c", '{"key": 1}', {"type": "CUSTOM_AUTH", "props": {"key": 1}})
    assert key_file.auth_for([{"type": "CUSTOM_AUTH"}], typed=False) == {"key": 1}
    assert key_file.auth_for([{"type": "SECRET_TEXT"}], typed=False) == '{"key": 1}'


def test_parallel_steps_refresh_a_token_once_and_later_runs_use_the_new_one(stack):
    with MockServer(TokenServer()) as server:
        name = connect(stack, expired(server.url))
        runs = [stack.run(for_each(list(range(8)), use(name))), stack.run(use(name), send_token(server.url))]
    refresh, call = server.requests
    form = {"grant_type": "refresh_token", "refresh_token": "refresh-0"}
    assert dict(parse_qsl(refresh.body.decode())) == form | {
        "client_id": "the-client",
        "client_secret": "client-secret",
    }
    assert call.headers["Authorization"] == "access-1"
    assert not {"refresh_token", "client_secret"} & runs[1]["state"]["value"].keys()
    assert "access-1" not in json.dumps([runs, stack.tree(runs[1])])


def test_the_next_refresh_spends_the_token_that_the_last_one_stored(stack):
    with MockServer(TokenServer(life=0.000001)) as server:
        name = connect(stack, expired(server.url, authorization_method="HEADER"))
        stack.run(use(name))
        stack.run(use(name), send_token(server.url))
    assert (
        server.requests[0].headers["Authorization"] == f"Basic {base64.b64encode(b'the-client:client-secret').decode()}"
    )
    assert server.requests[-1].headers["Authorization"] == "access-2"


def test_a_live_token_is_not_refreshed(stack):
    with MockServer(TokenServer()) as server:
        stack.run(use(connect(stack, expired(server.url, claimed_at=time.time()))), send_token(server.url))
    assert [request.headers["Authorization"] for request in server.requests] == ["access-0"]


def test_a_refused_refresh_names_the_connection_and_the_cause(stack):
    with MockServer(TokenServer()) as server:
        name = connect(stack, expired(server.url, refresh_token="revoked"))
        run = stack.run(use(name), status="failed")
    assert f"the connection {name} cannot be refreshed: the token server answered 400 invalid_grant" in run["error"]


def test_a_secret_that_is_set_during_a_refresh_is_not_overwritten(stack):
    tokens = TokenServer()

    def replace_meanwhile(request):
        if request.path == "/token":
            connect(stack, {"type": "OAUTH2", "access_token": "typed-anew"}, name)
        return tokens(request)

    with MockServer(replace_meanwhile) as server:
        name = connect(stack, expired(server.url))
        stack.run(use(name))
        stack.run(use(name), send_token(server.url))
    assert server.requests[-1].headers["Authorization"] == "typed-anew"
