import pytest

from stepwell.engine.errors import Refused
from support.shared import shared_cases
from support.simulating import Rehearsal, assert_expected, compile_pipeline, rehearse
from support.steps import each, fail, for_each, gate, put, step


def work(name, value=None, fails=0, stop=False, **fields):
    return step(name, "test.work", {"value": value, "fails": fails, "stop": stop}, **fields)


def router(name, taken, *others, **fields):
    return step(name, "pipeline.condition", {"switch": taken, "cases": [taken, *others]}, kind="router", **fields)


def on(source, route):
    return {"step": source, "route": route}


def sleep(name, duration, **fields):
    return step(name, "flow.sleep", {"duration": duration}, **fields)


@pytest.mark.parametrize("case", shared_cases("cases/scheduling.jsonl"))
def test_scheduling_case(case):
    fields = dict(case["pipeline"])
    compiled = compile_pipeline(*fields.pop("steps"), **fields)
    if case["expect"]["status"] == "refused":
        with pytest.raises(Refused, match=case["event"]):
            Rehearsal(compiled, case["input"], event=case["event"])
        return
    run = Rehearsal(compiled, case["input"], event=case["event"])
    run.run()
    assert_expected(case["expect"], run.status, run.statuses, run.state)


class TestRouting:
    @pytest.mark.parametrize("taken", ["a", "b"])
    @pytest.mark.parametrize("direct", [False, True])
    def test_a_join_after_a_router_fires_once(self, taken, direct):
        branches = [work("a", after=[on("r", "a")]), *([] if direct else [work("b", after=[on("r", "b")])])]
        join = {"id": "j", "kind": "join", "after": ["a", on("r", "b") if direct else "b"]}
        run = rehearse(router("r", taken, "ab".replace(taken, "")), *branches, join, work("z"))
        assert (run.status, run.paths.count("z")) == ("completed", 1)

    def test_an_untaken_branch_is_skipped_with_its_inner_join(self):
        run = rehearse(
            router("r", "a", "b"),
            work("a", after=[on("r", "a")]),
            router("inner", "x", "y", after=[on("r", "b")]),
            work("x", after=[on("inner", "x")]),
            work("y", after=[on("inner", "y")]),
            work("inner_join", kind="join", after=["x", "y"]),
            work("outer_join", kind="join", after=["a", "inner_join"]),
        )
        assert run.paths == ["r", "a", "outer_join"]
        assert {run.statuses[name] for name in ("inner", "x", "y", "inner_join")} == {"skipped"}

    @pytest.mark.parametrize(("fails", "ran"), [(0, "good"), (1, "bad")])
    def test_outcome_edges_pick_one_side(self, fails, ran):
        run = rehearse(
            work("try", fails=fails, continueOnFail=True),
            work("good", after=[{"step": "try", "outcome": "succeeded"}]),
            work("bad", after=[{"step": "try", "outcome": "failed"}]),
        )
        assert run.paths == ["try", ran]

    def test_a_run_that_reaches_no_terminal_names_the_routes_taken(self):
        run = rehearse(router("r", "left", "right"), {"id": "end", "kind": "terminal", "after": [on("r", "right")]})
        assert run.error == "no terminal step was reached. Routes taken: r → left"

    def test_when_must_give_a_boolean(self):
        run = rehearse(put("text", "false"), work("guarded", when="{{ text }}"))
        assert run.error == "step 'guarded' failed: `when` must give a boolean, and gave text"

    def test_stop_starts_nothing_new_and_ignores_terminals(self):
        run = rehearse(
            sleep("nap", "1h", after=[]),
            work("enough", stop=True, after=[]),
            work("never"),
            {"id": "end", "kind": "terminal"},
        )
        assert (run.status, run.now) == ("completed", 0)
        assert run.statuses == {"nap": "cancelled", "enough": "completed", "never": "pending", "end": "pending"}


class TestState:
    def test_a_step_sees_only_its_ancestors(self):
        run = rehearse(put("a", 1), work("wait"), put("b", "{{ a | default('unseen') }}", after=[]))
        assert run.state == {"a": 1, "b": "unseen"}

    def test_writes_behind_a_skipped_step_are_seen(self):
        skipped = work("skipped", when=False)
        run = rehearse(
            put("a", 1), skipped, work("other", after=[]), put("j", "{{ a }}", kind="join", after=["skipped", "other"])
        )
        assert run.state["j"] == 1

    @pytest.mark.parametrize("reader", [True, False])
    def test_a_clash_in_the_fold_names_both_writers(self, reader):
        readers = [put("read", "{{ n }}", after=["text", "number"])] if reader else []
        run = rehearse(
            put("text", "x", outputKey="n"), put("number", 1, outputKey="n", reducer="sum", after=[]), *readers
        )
        assert run.status == "failed"
        assert "step 'number' writes 'n'" in run.error and "step 'text' left text" in run.error

    def test_a_fold_leaves_its_parts_as_they_were(self):
        run = rehearse(put("xs", [1]), put("copy", "{{ xs }}"), put("more", 2, outputKey="xs", reducer="append"))
        assert run.state == {"xs": [1, 2], "copy": [1]}

    def test_a_chain_of_the_most_steps_needs_no_recursion(self):
        chain = [
            put(f"s{n}", "{{ 1 + 0 * (total | default(0)) }}", outputKey="total", reducer="sum") for n in range(5000)
        ]
        assert rehearse(*chain).state == {"total": 5000}


class TestRetries:
    @pytest.mark.parametrize(
        ("policy", "times"),
        [
            ({"backoff": "linear"}, [0, 1, 3, 6, 10]),
            ({"backoff": "exponential"}, [0, 1, 3, 7, 15]),
            ({"maxDelayMs": 3000}, [0, 1, 3, 6, 9]),
        ],
    )
    def test_waits_follow_the_policy(self, policy, times):
        run = rehearse(work("flaky", fails=9, retryPolicy={"maxAttempts": 5, **policy}))
        assert [at for _, at in run.performed] == times
        assert run.error == "step 'flaky' failed: attempt 5 failed"

    def test_a_schema_violation_is_retried(self):
        run = rehearse(put("n", "{{ attempt }}", outputSchema={"minimum": 2}, retryPolicy={"maxAttempts": 3}))
        assert run.state == {"n": 2}

    def test_a_timeout_cuts_a_sleep(self):
        run = rehearse(sleep("nap", "1h", timeout="1m"))
        assert (run.error, run.now) == ("step 'nap' failed: timed out after 1m", 60)

    def test_the_pipeline_timeout_fails_the_run_and_finally_still_runs(self):
        run = rehearse(sleep("nap", "1h"), timeout="1m", finally_=[put("said", "{{ run.error }}")])
        assert (run.status, run.state) == ("failed", {"said": "the run timed out after 1m"})


class TestLoops:
    def test_a_loop_over_nothing_gives_an_empty_list(self):
        run = rehearse(for_each([], work("never", outputKey="results")), work("next"))
        assert (run.paths, run.state) == (["next"], {"results": []})

    def test_nested_loops_give_the_keys_written_in_item_order(self):
        inner = for_each("{{ row }}", put("cells", "{{ item * 10 + index }}"))
        run = rehearse(each("rows", [[1, 2], [3]], inner, put("count", "{{ cells | length }}"), itemKey="row"))
        assert run.state == {"rows": [{"cells": [10, 21], "count": 2}, {"cells": [30], "count": 1}]}

    def test_a_tolerated_item_gives_null_and_the_others_go_on(self):
        run = rehearse(for_each(list(range(40)), put("r", "{{ 100 // (item % 20) }}"), continueOnFail=True))
        assert run.state["r"] == [100 // (n % 20) if n % 20 else None for n in range(40)]
        assert list(run.state["_stepErrors"]["r"]) == ["0", "20"]
        assert (run.status, run.statuses["r"]) == ("completed", "failed")

    def test_a_failed_item_fails_the_run_and_no_later_one_starts(self):
        run = rehearse(for_each([1, 0, 1], put("r", "{{ 1 // item }}"), concurrency=1))
        assert run.paths == ["r[0]", "r[1]"]
        assert run.error.startswith("step 'r[1]' failed")

    def test_concurrency_and_rate_bound_the_starts(self):
        window = rehearse(for_each([1] * 5, sleep("nap", "10s"), concurrency=2))
        assert [at for _, at in window.performed] == [0, 0, 10, 10, 20]
        paced = rehearse(for_each([1] * 4, work("call"), rate="2/1m"))
        assert [at for _, at in paced.performed] == [0, 30, 60, 90]

    def test_timeout_retries_and_schema_apply_to_each_item_of_nested_steps(self):
        naps = each("naps", ["1s", "1h"], sleep("nap", "{{ item }}"), put("n", 1), timeout="1m")
        run = rehearse(naps | {"retryPolicy": {"maxAttempts": 2}, "continueOnFail": True})
        assert run.state == {"naps": [{"n": 1}, None], "_stepErrors": {"naps": {"1": "timed out after 1m"}}}
        assert run.paths.count("naps[1].nap") == 2
        assert "outputSchema" in rehearse(each("e", [1], put("n", 1), outputSchema={"required": ["m"]})).error

    def test_retrying_an_item_does_not_repeat_its_effects(self):
        steps = work("pay", idempotent=False), fail("receipt")
        run = rehearse(each("orders", [1], *steps, retryPolicy={"maxAttempts": 3}))
        assert run.paths == ["orders[0].pay", *["orders[0].receipt"] * 3]

    def test_items_must_be_a_list_within_the_limit(self):
        assert "must give a list, and gave map" in rehearse(put("m", {}), for_each("{{ m }}", work("w"))).error
        too_many = rehearse(for_each("{{ [0] * 100001 }}", work("w")))
        assert "past the limit of 100,000" in too_many.error and not too_many.paths


class TestRounds:
    def test_rounds_see_earlier_rounds_and_reducers_apply(self):
        page = put("pages", "{{ [round, pages | default([]) | length] }}", reducer="mergeLists")
        run = rehearse(page | {"repeat": {"max": 5, "until": "{{ round == 3 }}", "every": "1m"}})
        assert run.state == {"pages": [1, 0, 2, 2, 3, 4]}
        assert [at for _, at in run.performed] == [0, 60, 120]

    def test_passing_max_fails_the_step(self):
        run = rehearse(work("poll", repeat={"max": 2, "until": "{{ false }}"}))
        assert run.error == "step 'poll' failed: `until` was still false after 2 rounds, its `max`"

    def test_an_error_lasts_until_the_step_succeeds_in_a_later_round(self):
        saw = put("saw", "{{ _stepErrors.test | default(none) }}", reducer="append")
        loop = {"id": "fix", "steps": [saw, work("test", continueOnFail=True)]}
        run = rehearse(loop | {"repeat": {"max": 3, "until": "{{ 'test' not in _stepErrors }}"}}, broken=["fix#1.test"])
        assert run.state == {"saw": [None, "broken"]}


class TestGates:
    def test_a_rejection_that_no_edge_routes_fails_the_step_and_is_not_asked_again(self):
        run = rehearse(gate(retryPolicy={"maxAttempts": 3}), work("merge"), decisions={"ask": ["rejected", "approved"]})
        assert (run.status, run.paths) == ("failed", ["ask"])

    @pytest.mark.parametrize("edge", ["ask", {"step": "ask", "outcome": "succeeded"}])
    def test_a_plain_edge_means_approved_even_under_continue_on_fail(self, edge):
        run = rehearse(gate(continueOnFail=True), work("merge", after=[edge]), decisions={"ask": ["rejected"]})
        assert (run.status, run.statuses["merge"]) == ("completed", "skipped")

    def test_a_rejected_gate_holds_back_a_join(self):
        run = rehearse(
            gate(),
            work("tell", after=[on("ask", "rejected")]),
            work("tests", after=[]),
            work("merge", kind="join", after=["ask", "tests"]),
            decisions={"ask": ["rejected"]},
        )
        assert (run.statuses["tell"], run.statuses["merge"]) == ("completed", "skipped")

    def test_one_rejected_item_closes_the_edge_from_a_loop_of_gates(self):
        decisions = {"ask[0]": ["approved"], "ask[1]": ["rejected"]}
        run = rehearse(for_each([1, 2], gate(), continueOnFail=True), work("merge"), decisions=decisions)
        assert run.statuses["merge"] == "skipped"

    def test_returned_ends_the_round_and_begins_the_next(self):
        review = {"id": "review", "repeat": {"max": 3}, "steps": [work("draft"), gate(), work("polish")]}
        run = rehearse(review, work("ship"), decisions={"ask": ["returned", "approved"]})
        assert run.paths == [
            "review#1.draft",
            "review#1.ask",
            "review#2.draft",
            "review#2.ask",
            "review#2.polish",
            "ship",
        ]

    def test_the_safety_net_fails_the_run_whatever_the_step_says(self):
        run = rehearse(gate(continueOnFail=True, retryPolicy={"maxAttempts": 3}))
        assert (run.status, run.now, run.paths) == ("failed", 86400, ["ask"])
        assert "suspendedStepTimeout (24h)" in run.error

    def test_await_approval_is_exempt_from_the_safety_net(self):
        assert rehearse(gate(awaitApproval=True)).finish is None


class TestFinally:
    def test_it_sees_how_the_run_ended(self):
        told = put("told", "{{ run.status }}: {{ run.error }} {{ steps.a.status }} {{ steps.c.status }} {{ a }}")
        run = rehearse(put("a", 1), fail("b"), work("c"), finally_=[told])
        assert run.state["told"] == "failed: step 'b' failed: boom completed pending 1"

    def test_it_can_fail_a_run_and_one_failure_does_not_stop_independent_clean_up(self):
        run = rehearse(work("a"), finally_=[fail("alert"), work("unlock", after=[])])
        assert (run.status, run.error) == ("failed", "finally: step 'alert' failed: boom")
        assert run.statuses["unlock"] == "completed"

    def test_it_is_shielded_from_cancel_but_not_from_its_timeout(self):
        run = Rehearsal(compile_pipeline(gate(), finally_=[sleep("short", "1m"), sleep("long", "1h")]))
        while run.advance() and "short" not in run.paths:
            run.cancel()
        run.cancel()
        run.run()
        assert (run.statuses["short"], run.statuses["long"]) == ("completed", "cancelled")
        assert run.error == "cancelled; finally: timed out after 10m, the pipeline's finallyTimeout"
