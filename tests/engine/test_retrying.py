import pytest

from stepwell.engine.errors import Conflict, Refused
from stepwell.engine.retry.record import progress_from_log
from support.retrying import retry
from support.simulating import rehearse
from support.steps import each, for_each, gate, put


def count(name, **fields):
    return put(name, 1, outputKey="total", reducer="sum", **fields)


def test_it_goes_on_from_the_failure_and_keeps_earlier_writes():
    again = retry(rehearse(count("a"), count("b"), count("c"), broken=["b"]))
    assert (again.paths, again.state) == (["b", "c"], {"total": 3})
    assert [node.path for node in again.nodes.values() if node.kept] == ["a"]


def test_from_a_step_drops_its_writes_and_its_descendants_and_asks_gates_again():
    steps = count("a"), count("b"), gate(), count("c"), count("aside", after=["a"])
    first = rehearse(*steps, decisions={"ask": ["approved"]}, broken=["c"])
    again = retry(first, start="b", decisions={"ask": ["approved"]})
    assert (again.paths, again.state["total"]) == (["b", "ask", "c"], 4)


def test_finished_items_rounds_and_nested_steps_are_kept():
    rounds = {"id": "r", "repeat": {"max": 3, "until": "{{ round == 3 }}"}, "steps": [count("x"), count("y")]}
    first = rehearse(each("e", [1, 2], rounds, concurrency=1), broken=["e[1].r#2.y"])
    again = retry(first)
    assert again.paths == ["e[1].r#2.y", "e[1].r#3.x", "e[1].r#3.y"]
    assert again.state == {"e": [{"total": 6}, {"total": 6}]}


def test_a_long_loop_keeps_every_finished_item():
    first = rehearse(for_each(list(range(5000)), put("r", "{{ item }}")), broken=["r[4500]"])
    again = retry(first)
    assert sorted(first.paths + again.paths) == sorted([*(f"r[{n}]" for n in range(5000)), "r[4500]"])
    assert again.state == {"r": list(range(5000))}


def test_repeating_a_finished_effect_needs_force_and_gets_a_new_idempotency_key():
    first = rehearse(count("a"), each("e", [1], count("pay", idempotent=False)), count("c"), broken=["c"])
    with pytest.raises(Conflict, match="needs force: 'pay'"):
        retry(first, start="a")
    again = retry(first, start="a", force=True)
    assert again.paths == ["a", "e[0].pay", "c"]
    assert again.scheduler.progress.epochs == {"a": "run+", "e": "run+"}


def test_a_repeat_that_passed_its_max_starts_over():
    def poll(**fields):
        return rehearse(count("poll", repeat={"max": 2, "until": "{{ false }}"}, **fields))

    assert retry(poll()).paths == ["poll#1", "poll#2"]
    with pytest.raises(Conflict, match="needs force"):
        retry(poll(idempotent=False))


def test_naming_the_step_that_failed_goes_on_from_its_failure():
    first = rehearse(for_each([1, 2], put("e", 1), concurrency=1), finally_=[count("tidy")], broken=["e[1]"])
    assert retry(first, start="e").paths == ["e[1]", "tidy"]


def test_from_a_finally_step_runs_only_finally():
    again = retry(rehearse(count("a"), finally_=[count("tidy")], broken=["tidy"]), start="tidy")
    assert (again.status, again.paths, again.state) == ("completed", ["tidy"], {"total": 2})


def test_a_tolerated_failure_runs_again_only_if_nothing_else_can_change_the_ending():
    tolerated = count("a", continueOnFail=True)
    assert retry(rehearse(tolerated, count("b"), broken=["a", "b"])).paths == ["b"]
    end = {"id": "end", "kind": "terminal", "after": [{"step": "a", "outcome": "succeeded"}]}
    again = retry(rehearse(tolerated, end, broken=["a"]))
    assert (again.status, again.state) == ("completed", {"total": 1})


@pytest.mark.parametrize(("start", "message"), [("eech", "Did you mean 'each'"), ("inner", "Retry from 'each'")])
def test_from_must_name_a_top_level_step(start, message):
    with pytest.raises(Refused, match=message):
        retry(rehearse(each("each", [1], count("inner")), broken=["each[0].inner"]), start=start)


def test_a_run_that_left_only_its_log_repeats_no_effect_unasked():
    def from_log(**fields):
        first = rehearse(count("a"), for_each([1, 2], put("e", 1, **fields), concurrency=1), broken=["e[1]"])
        return retry(first, ended=progress_from_log(first.compiled, (n for n in first.nodes.values() if not n.trail)))

    assert from_log().paths == ["e[0]", "e[1]"]
    with pytest.raises(Conflict, match="needs force"):
        from_log(idempotent=False)
