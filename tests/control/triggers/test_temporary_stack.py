import json

from support.steps import put, step


def test_a_run_that_a_temporary_stack_sets_off_waits_for_an_up(new_stack):
    stack = new_stack()
    listener = {"id": "listener", "triggers": [{"type": "event", "event": "ping"}], "steps": [put("heard", True)]}
    nap = step("nap", "flow.sleep", {"duration": "1s"})
    for pipeline in (listener, {"id": "caller", "steps": [step("say", "event.emit", {"event": "ping"}), nap]}):
        (stack.folder / f"{pipeline['id']}.json").write_text(json.dumps(pipeline))
    stack.cli("publish", "listener.json")
    stack.cli("run", "caller.json")
    listed = json.loads(stack.cli("runs", "list", "--json").stdout)
    [fired] = [run for run in listed["items"] if run["templateId"] == "listener"]
    assert fired["status"] == "queued"
    assert stack.up().ended(fired)["state"] == {"heard": True}
