import signal
import sys
import threading

import httpx2
import pytest
from sqlalchemy import create_engine, text

from support.pieces import FEED, action
from support.servers.mock_server import HANG_UP, MockServer
from support.steps import step
from support.waiting import wait_for


@pytest.fixture
def asked(feed_stack):
    """A run that waits, the service that it has asked, and the link that it gave."""
    with MockServer() as service:
        policy = {"maxAttempts": 2, "initialDelayMs": 1}
        run = feed_stack.begin(action("ask", FEED, "ask", {"url": service.url}, retryPolicy=policy))
        feed_stack.until(run, "suspended")
        yield run, service, service.requests[0].query["link"][0]


def store_a_cancel(stack, run):
    """What a cancel stores, less the message that tells Temporal."""
    engine = create_engine(stack.database_url)
    with engine.begin() as connection:
        connection.execute(text("UPDATE runs SET cancel_reason = 'cancelled by ana' WHERE id = :id"), {"id": run["id"]})
    engine.dispose()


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
    store_a_cancel(feed_stack, run)
    assert httpx2.post(link, trust_env=False, timeout=60).status_code == 409
    assert [request.path for request in service.requests] == ["/ask"]


def test_an_action_may_pause_again_and_keeps_its_link(feed_stack):
    with MockServer() as service:
        run = feed_stack.until(feed_stack.begin(action("heard", FEED, "collect", {"url": service.url})), "suspended")
        link = service.requests[0].query["link"][0]
        for one in (link, link.replace("=yes", "=no")):
            assert httpx2.post(one, trust_env=False, timeout=60).status_code == 200
        assert feed_stack.ended(run)["state"] == {"heard": ["yes", "time", "no"]}
        assert len(service.requests) == 1


@pytest.mark.parametrize("cancelled", [False, True])
def test_an_action_resumes_on_its_steps_queue_unless_a_cancel_came_meanwhile(feed_stack, cancelled):
    def start_worker():
        address = feed_stack.addresses["temporalAddress"]
        command = sys.executable, "-m", "stepwell.worker", "--only", "pieces"
        return feed_stack.spawn(*command, TEMPORAL_ADDRESS=address, STEPWELL_PUBLIC_URL=feed_stack.url)

    def stop(worker):
        worker.terminate()
        worker.wait(90)

    def queues():
        scheduled = (event.get("activityTaskScheduledEventAttributes") for event in feed_stack.history(run)["events"])
        return [one["taskQueue"]["name"] for one in scheduled if one]

    with MockServer() as service:
        worker = start_worker()
        run = feed_stack.begin(action("ask", FEED, "ask", {"url": service.url}, queue="pieces"))
        feed_stack.until(run, "suspended")
        stop(worker)
        assert httpx2.post(service.requests[0].query["link"][0], trust_env=False, timeout=60).status_code == 200
        wait_for(lambda: queues() == ["pieces", "pieces"])
        assert [request.path for request in service.requests] == ["/ask"]
        if cancelled:
            store_a_cancel(feed_stack, run)
        worker = start_worker()
        feed_stack.ended(run, "cancelled" if cancelled else "completed")
        assert [request.path for request in service.requests] == (["/ask"] if cancelled else ["/ask", "/resumed"])
        stop(worker)


def test_an_action_whose_worker_dies_while_it_resumes_is_not_resumed_twice(feed_stack, asked):
    run, service, link = asked
    killed = threading.Event()
    service.answer = lambda request: killed.wait(60) and HANG_UP
    httpx2.post(link, trust_env=False, timeout=60)
    wait_for(lambda: len(service.requests) == 2)
    feed_stack.stop(signal.SIGKILL)
    killed.set()
    assert "outcome unknown" in feed_stack.up().ended(run, "failed")["error"]
    assert [request.path for request in service.requests] == ["/ask", "/resumed"]


def test_actions_that_the_first_release_paused_resume_once(feed_stack):
    """The saved history `paused_before_upgrade` is of a run that 0.1.0 itself began."""

    def begin(name, action, props, **details):
        settings = {**FEED, "action": action, "props": props, "details": details}
        return feed_stack.until(feed_stack.begin(step(name, "test.oldPause", settings, outputKey=name)), "suspended")

    with MockServer() as service, MockServer() as other:
        timed, called = begin("woke_in_time", "nap", {}), begin("ask", "ask", {"url": service.url})
        cut_off = begin("ask", "ask", {"url": other.url}, resuming=True)
        feed_stack.stop()
        assert feed_stack.up().ended(timed)["state"] == {"woke_in_time": True}
        feed_stack.stop()
        feed_stack.up()
        link = feed_stack.url + httpx2.URL(service.requests[0].query["link"][0]).raw_path.decode()
        assert [httpx2.post(link, trust_env=False, timeout=60).status_code for _ in range(2)] == [200, 409]
        assert feed_stack.ended(called)["state"] == {"ask": {"answer": "yes"}}
        assert "outcome unknown" in feed_stack.ended(cut_off, "failed")["error"]
        assert [[request.path for request in one.requests] for one in (service, other)] == [
            ["/ask", "/resumed"],
            ["/ask"],
        ]
