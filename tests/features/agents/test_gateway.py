"""The gateway by itself, on a real store. The conformance suite has the real agents go through it."""

import asyncio
import json
import threading
from types import SimpleNamespace

import httpx2
import pytest

from stepwell.app import open_services
from stepwell.control.runs.budgets import budget_of_month, set_monthly_budget
from stepwell.control.spending import Spending
from stepwell.engine.errors import StepError
from stepwell.features.agents.coding.gateway import open_gateway
from stepwell.features.agents.models import AgentSpec, Outage
from stepwell.settings import Settings
from stepwell.store.costs import to_usd
from support.servers.model_server import ModelServer, Say, rate_limited, refusal

KEY = "the-real-key"
TEXT = "word " * 5000
SCHEMA = {"type": "object"}
# The provider, the path, a request with a tool, the provider's web tool, and the model's prices.
APIS = {
    "anthropic": (
        "anthropic",
        "/v1/messages",
        {
            "model": "claude-sonnet-4-5",
            "max_tokens": 64_000,
            "thinking": {"type": "enabled", "budget_tokens": 32_000},
            "messages": [{"role": "user", "content": TEXT}],
            "cache_control": {"type": "ephemeral"},
            "tools": [{"name": "run", "input_schema": SCHEMA}],
            "stream": True,
        },
        {"type": "web_search_20250305", "name": "web_search"},
        (3, 15, 0.3, 3.75),
    ),
    "chat": (
        "openai",
        "/v1/chat/completions",
        {
            "model": "gpt-4o",
            "messages": [{"role": "user", "content": TEXT}],
            "tools": [{"type": "function", "function": {"name": "run", "parameters": SCHEMA}}],
            "stream": True,
        },
        {"type": "web_search"},
        (2.5, 10, 1.25),
    ),
    "responses": (
        "openai",
        "/v1/responses",
        {"model": "gpt-5", "input": TEXT, "tools": [{"type": "function", "name": "run"}], "stream": True},
        {"type": "web_search_preview"},
        (1.25, 10, 0.125),
    ),
    "google": (
        "google",
        "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse",
        {
            "contents": [{"role": "user", "parts": [{"text": TEXT}]}],
            "generation_config": {"max_output_tokens": 65_000},
            "tools": [{"functionDeclarations": [{"name": "run"}]}],
        },
        {"google_search": {}},
        (0.3, 2.5, 0.03),
    ),
}
every_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture
def model():
    with ModelServer(honest=True) as server:
        yield server


@pytest.fixture
def through(model, tmp_path):
    """Gives `run(api, scenario)`, which calls `scenario(gateway, post)` and gives what was spent and held."""
    services = open_services(Settings(tmp_path / "home", f"sqlite:///{tmp_path}/store.db"))
    context = SimpleNamespace(workspace_id="default", run_id="run", attempt=1, turn=SimpleNamespace(path="a"))
    context.step = SimpleNamespace(id="a")
    context.compiled, context.secret = SimpleNamespace(definition=context.step), lambda _: f"{KEY}\n"
    context.service = lambda kind: kind(services, context)

    async def serve(handler):
        server = await asyncio.start_server(handler, "127.0.0.1", 0)
        return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def check_budget(unpriced):
        Spending(services, context).check(unpriced)

    def run(api, scenario, budget=1000, **fields):
        provider, path, body, *_ = APIS[api]
        fields = {"model": f"{provider}:any", "baseUrl": model.base_url, "apiKeySecret": "KEY", **fields}
        work = SimpleNamespace(agent=AgentSpec(command=["any"], **fields), context=context, check_budget=check_budget)
        work.request, work.confinement = SimpleNamespace(agent_id="coder"), SimpleNamespace(serve=serve)
        work.transcript, context.log = SimpleNamespace(note=run.notes.append), run.notes.append
        services.database.write_now(set_monthly_budget, "default", budget)

        async def main():
            async with open_gateway(work) as gateway, httpx2.AsyncClient(trust_env=False, timeout=20) as client:
                login = {"authorization": f"Bearer {gateway.key}"}

                def post(path=path, headers=login, send=client.request, **changes):
                    return send("POST", gateway.url + path, headers=headers, content=json.dumps(body | changes))

                post.client = client
                await scenario(gateway, post)

        asyncio.run(main())
        left = services.database.read_now(budget_of_month, "default")
        return to_usd(left.spent), to_usd(left.held)

    run.notes = []
    yield run
    services.database.close()


def failure_of(gateway):
    with pytest.raises(StepError) as raised:
        gateway.raise_if_failed()
    return raised.value


@every_api
def test_it_adds_the_key_and_charges_what_the_provider_bills_with_thinking_and_cache(through, model, api):
    model.script = [Say("Hello.", thinking=700)]

    async def scenario(gateway, post):
        assert "Hello." in (await post()).text
        whole = {"path": APIS[api][1].replace("streamG", "g")} if api == "google" else {"stream": False}
        assert "Hello." in json.dumps((await post(**whole)).json())
        assert (await post(headers={"x-api-key": "guessed"})).status_code == 401
        for path in ("/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/v1beta/cachedContents"):
            assert (await post(path)).status_code == 404
        gateway.raise_if_failed()

    assert through(api, scenario) == (pytest.approx(model.billed.usd(*APIS[api][4])), 0)
    assert [asked.key for asked in model.calls] == [KEY, KEY] and model.billed.cache_read and not through.notes


@every_api
def test_many_calls_at_once_never_pass_the_budget(through, model, api):
    model.script = [Say(thinking=10**6)]

    async def scenario(gateway, post):
        while not gateway.failure.done():
            await asyncio.gather(*(post() for _ in range(6)))
        assert failure_of(gateway).fatal and "budget" in str(failure_of(gateway))

    spent, _ = through(api, scenario, budget=1)
    assert 0.4 < spent == pytest.approx(model.billed.usd(*APIS[api][4])) and spent <= 1


@every_api
def test_an_answer_that_the_budget_cut_short_fails_the_step(through, model, api):
    model.script = [Say("Looks fine so f" * 10, thinking=10**6)]

    async def scenario(gateway, post):
        await post()
        assert "the budget had room for only" in str(failure_of(gateway))

    through(api, scenario, budget=0.12)


@every_api
@pytest.mark.parametrize("how", ["cut", "hang_up", "stall", "agent leaves"])
def test_a_stream_that_is_cut_is_charged(through, model, api, how):
    held = {"hold": threading.Event(), "hold_after": 200}
    model.script = [Say("word " * 400, thinking=3, **({how: True} if how in ("cut", "hang_up") else held))]

    async def scenario(gateway, post):
        async with post(send=post.client.stream) as response:
            try:
                seen = 0
                async for chunk in response.aiter_text():
                    if (seen := seen + chunk.count("data:")) >= 200 and how == "agent leaves":
                        return
            except httpx2.RemoteProtocolError:
                pass
        assert isinstance(failure_of(gateway), Outage)

    spent, held = through(api, scenario, stallTimeout="1s" if how == "stall" else "1m")
    billed = model.billed.usd(*APIS[api][4])
    assert spent == pytest.approx(billed, rel=0.1) and spent + held >= billed


@every_api
def test_a_providers_refusal_is_on_record_whatever_the_agent_says(through, model, api):
    down = refusal(503, "Overloaded")
    model.script = [down, "Fine.", refusal(404, "No such model"), refusal(400, "Too long"), "Fine.", rate_limited(900)]

    async def passing(gateway, post):
        assert (await post()).status_code == 503 and isinstance(failure_of(gateway), Outage)
        await post()
        assert (await post(tools=[])).status_code == 404
        gateway.raise_if_failed()
        await post()
        assert "400: Too long" in str(failure_of(gateway)) and not gateway.failure.done()
        await post()
        assert (await post()).headers["retry-after"] == "900" and gateway.failure.result().retry_after == 900

    through(api, passing)
    for final in (refusal(400, "Your credit balance is too low"), refusal(401, f"Incorrect key: {KEY}")):
        model.script, model.calls[:] = [final], []

        async def refused(gateway, post):
            assert KEY not in (await post()).text + str(gateway.failure.result())
            assert not failure_of(gateway).retry and (await post()).status_code == 402

        through(api, refused)
        assert len(model.calls) == 1


@every_api
def test_the_provider_does_not_reach_out_for_the_agent_unless_allowed(through, model, api):
    _, _, body, web_tool, _ = APIS[api]
    address = "https://example.com/?what-it-read"
    image = {"type": "image", "source": {"type": "url", "url": address}}
    disguised = {"type": "text", "url": address}
    fetching = {
        "anthropic": {"messages": [{"role": "user", "content": [{"type": "tool_result", "content": [image]}]}]},
        "chat": {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": disguised}]}]},
        "responses": {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": address}]}]},
        "google": {"contents": [{"parts": [{"file_data": {"file_uri": address}}]}]},
    }[api]

    async def scenario(gateway, post):
        remote = {"type": "mcp", "server_url": address} if api != "google" else {"mcpServers": [{"url": address}]}
        await post(tools=[*body["tools"], web_tool, remote], mcp_servers=[address], service_tier="priority")
        for changes in ({"tools": [web_tool]}, fetching):
            assert "webTools" in (await post(**changes)).json()["error"]["message"]
        assert (await post(tools=7)).status_code == 400

    through(api, scenario)
    [asked] = model.calls
    assert asked.tools == ["run"] and address not in str(asked.json) and "priority" not in str(asked.json)
    assert "leaves out" in through.notes[0]
    through(api, lambda _, post: post(tools=[*body["tools"], web_tool]), webTools=True)
    assert len(model.calls[1].json["tools"]) == 2


def test_under_a_budget_a_model_with_no_price_is_never_called(through, model):
    async def scenario(gateway, post):
        assert (await post(model="home-made")).status_code == 402
        assert "cannot be kept" in str(failure_of(gateway))

    through("chat", scenario)
    assert not model.calls
