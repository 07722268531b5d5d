"""A `decide` signal needs a code."""

import shlex

import pytest
from sqlalchemy import NullPool, create_engine, text

from support.signals import ask_for_code, code_for, signal
from support.stack import ok
from support.steps import gate
from support.waiting import wait_for
from support.workspaces import new_workspace, signed_in_as

FORM = [{"key": "pay", "type": "number", "default": 1200}]


@pytest.fixture
def inside(stack):
    return new_workspace(stack)


def test_the_command_gives_a_signal_that_votes_in_its_holders_name(inside):
    ana, run = (
        signed_in_as(inside, "ana", "approver"),
        inside.begin(gate(settings={"approvers": ["ana"], "form": FORM})),
    )
    [waiting] = inside.gates(run)
    assert ask_for_code(inside, waiting).status_code == 403

    printed = ana.cli("approve", run["id"], "--value", "pay=5", "--code").stdout
    assert inside.gates(run)
    inside.temporal(*shlex.split(printed)[1:])

    output = inside.ended(run)["state"]["ask"]
    assert (output["by"], output["values"]) == ("ana", {"pay": 5})
    [entry] = inside.items("/audit", action="decide_gate")
    assert (entry["actor"], entry["details"]["via"]) == ("ana", "signal")


def test_a_bad_code_is_refused_in_the_log(inside):
    run = inside.begin(gate(settings={"form": FORM, "quorum": 2}), gate("other", after=[]))
    waiting = next(one for one in inside.gates(run, 2) if one["stepId"] == "ask")
    elsewhere = code_for(inside, inside.gates(inside.begin(gate()))[0])
    expired = code_for(inside, waiting)
    with create_engine(inside.database_url, poolclass=NullPool).begin() as connection:
        connection.execute(text("UPDATE decision_codes SET expires_at = 1 WHERE run_id = :id"), {"id": run["id"]})
    removed = code_for(signed_in_as(inside, "bo", "approver"), waiting)
    ok(inside.api.delete("/tokens/bo"))
    signed_in_as(inside, "bo", "approver")
    seen = code_for(inside, waiting)

    refusals = [
        ({"stepId": "ask", "decision": "approved", "by": "admin"}, "It has no `code`"),
        ({"code": "swd_guess"}, "not one that Stepwell has given out"),
        ({"code": elsewhere}, "a gate of another run"),
        ({"code": code_for(inside, waiting), "stepId": "other"}, "for another gate"),
        ({"code": expired}, "expired at"),
        ({"code": removed}, "bo, who has since been removed"),
        ({"code": code_for(inside, waiting, "rejected"), "decision": "approved"}, "another decision"),
        ({"code": seen, "values": {"pay": 9}}, "another decision, reason or values"),
        ({"code": seen}, "used already"),
    ]
    for count, (given, cause) in enumerate(refusals, 1):
        signal(inside, run, given)
        lines = wait_for(lambda count=count: len(found := inside.logs(run).splitlines()) == count and found)
        assert cause in lines[-1]
    assert [one["approvals"] for one in inside.gates(run, 2)] == [0, 0]
