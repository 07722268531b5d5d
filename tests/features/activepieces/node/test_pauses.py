import httpx2
import pytest
from sqlalchemy import create_engine, text

from support.mock_server import HANG_UP, MockServer
from support.pieces import FEED, action


@pytest.fixture
def asked(feed_stack):
    """A run that waits, the service that it has asked, and the link that it gave."""
    with MockServer() as service:
        policy = {"maxAttempts": 2, "initialDelayMs": 1}
        run = feed_stack.begin(action("ask", FEED, "ask", {"url": service.url}, retryPolicy=policy))
        feed_stack.until(run, "suspended")
        yield run, service, service.requests[0].query["link"][0]


def test_an_action_that_pauses_until_a_time_gives_its_output_after_it(feed_stack):
    assert feed_stack.run(action("woke_in_time", FEED, "nap", {}))["state"] == {"woke_in_time": True}


def test_the_first_post_to_its_link_resumes_an_action_and_a_visit_does_not(feed_stack, asked):
    run, service, link = asked
    with httpx2.Client(trust_env=False, timeout=60) as client:
        assert "<form" in client.get(link).text
        assert client.post(link.replace("callbacks/g", "callbacks/h")).status_code == 404
        assert feed_stack.get(run)["status"] == "suspended"
        assert [client.post(one).status_code for one in (link, link.replace("=yes", "=no"))] == [200, 409]
    assert feed_stack.ended(run)["state"] == {"ask": {"answer": "yes"}}
    assert [request.path for request in service.requests] == ["/ask", "/resumed"]
    assert "Resumed." in feed_stack.logs(run)


def test_an_action_that_fails_on_resuming_does_not_begin_again(feed_stack, asked):
    run, service, link = asked
    service.answer = HANG_UP
    httpx2.post(link, trust_env=False, timeout=60)
    assert "outcome unknown" in feed_stack.ended(run, "failed")["error"]
    assert [request.path for request in service.requests] == ["/ask", "/resumed"]


def test_an_action_is_not_resumed_once_a_cancel_is_stored(feed_stack, asked):
    run, service, link = asked
    engine = create_engine(feed_stack.database_url)
    with engine.begin() as connection:
        # What a cancel stores, less the message that tells Temporal.
        connection.execute(text("UPDATE runs SET cancel_reason = 'cancelled by ana' WHERE id = :id"), {"id": run["id"]})
    engine.dispose()
    assert httpx2.post(link, trust_env=False, timeout=60).status_code == 409
    assert [request.path for request in service.requests] == ["/ask"]
