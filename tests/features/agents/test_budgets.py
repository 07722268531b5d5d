"""No budget is passed, by what the provider itself has billed."""

import threading

import pytest

from support.servers.model_server import ModelServer, Say, ask, call
from support.stack import ok
from support.steps import for_each

SONNET = 3, 15, 0.3, 3.75
LONG = "word " * 4000


@pytest.fixture
def model():
    with ModelServer(honest=True) as server:
        yield server


def sonnet(stack, model, **fields):
    return model.agent(stack, **{"model": "anthropic:claude-sonnet-4-5", "baseUrl": model.url, "price": None, **fields})


def test_a_wide_loop_waits_for_calls_in_flight_and_uses_most_of_its_budget(stack, model):
    model.script = [Say(LONG, thinking=1000)]
    loop = for_each(list(range(40)), ask("a", sonnet(stack, model), LONG), concurrency=20, continueOnFail=True)
    run = stack.run(loop, budgetUsd=1, status="failed")
    assert "the budget of $1.00 is spent" in run["error"]
    assert 0.7 < model.billed.usd(*SONNET) <= 1
    assert "Waiting for other model calls to end" in stack.logs(run)


@pytest.mark.parametrize("provider", ["anthropic", "openai-chat", "openai-responses", "google"])
def test_the_output_limit_is_lowered_and_half_an_answer_is_never_the_output(stack, model, provider):
    url, price = model.base_url if "openai" in provider else model.url, {"inputPerMTok": 1, "outputPerMTok": 100}
    agent = model.agent(stack, model=f"{provider}:stand-in", baseUrl=url, price=price)
    model.script = [Say("Short.", thinking=100), Say(LONG)]
    run = stack.run(ask("short", agent), ask("long", agent), budgetUsd=0.1, status="failed")
    assert run["state"] == {"short": "Short."} and "the budget of $0.10 is spent" in run["error"]
    assert [900 < asked.output_limit < 1000 for asked in model.calls] == [True, False]
    assert run["costUsd"] == pytest.approx(model.billed.usd(1, 100)) and 0.099 < run["costUsd"] <= 0.1


def test_an_answer_that_our_limit_cut_is_asked_for_again_while_there_is_room(stack, model):
    model.script = [Say("Thought through.", thinking=20_000)]
    run = stack.run(ask("a", model.agent(stack, price={"inputPerMTok": 1, "outputPerMTok": 10})), budgetUsd=1)
    assert [asked.output_limit for asked in model.calls] == [16_384, 32_768]
    assert run["state"] == {"a": "Thought through."}


def test_a_budget_with_no_room_for_one_call_makes_none_and_a_larger_one_goes_on(stack, model):
    model.script = [call("again", words=LONG), "Done."]
    run = stack.run(ask("a", sonnet(stack, model)), budgetUsd=0.001, status="failed")
    assert "is too small" in run["error"] and not model.calls
    run = stack.ended(ok(stack.retry(run, budgetUsd=0.1)), "failed")
    assert stack.ended(ok(stack.retry(run, budgetUsd=1)))["state"] == {"a": "Done."}
    assert [asked.turn for asked in model.calls] == [1, 2]


@pytest.mark.parametrize("stream", [True, False])
def test_calls_that_time_out_count_against_the_budget(stack, model, stream):
    model.script = [Say("word " * 100, hold=threading.Event(), hold_after=100)]
    again = {"maxAttempts": 20, "initialDelayMs": 0}
    asking = ask(
        "a", sonnet(stack, model, stream=stream, maxOutputTokens=500), LONG, timeout="500ms", retryPolicy=again
    )
    run = stack.run(asking, budgetUsd=0.11, status="failed")
    assert "more for calls that were cut off" in run["error"]
    assert run["costUsd"] > 0 and model.billed.usd(*SONNET) <= 0.11


def test_an_agent_with_a_key_of_its_own_is_refused_under_a_budget(own):
    ok(own.api.put("/agents/own-key", json={"command": ["true"], "price": {"inputPerMTok": 1, "outputPerMTok": 1}}))
    refused = own.api.post(f"/templates/{own.publish(ask('a', 'own-key'), budgetUsd=5)}/runs")
    assert (refused.status_code, "can spend past it" in refused.text) == (422, True)
    ok(own.api.put("/budget", json={"monthlyUsd": 5}))
    assert "can spend past it" in own.run(ask("a", "own-key"), status="failed")["error"]


def test_a_proxy_that_adds_a_long_prompt_is_found_out_by_one_call(stack):
    with ModelServer([Say("Done.", tokens=(100_000, 2000), pause=0.02)]) as proxy:
        loop = for_each(list(range(12)), ask("a", sonnet(stack, proxy, maxOutputTokens=2048)), concurrency=8)
        run = stack.run(loop, budgetUsd=1, status="failed")
    assert "--budget USD" in run["error"] and 0.6 < proxy.billed.usd(*SONNET) <= 1
