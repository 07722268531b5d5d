"""What is valid, and yet cannot do what its author meant."""

import json

import pytest

from stepwell.app import load_registry
from stepwell.formats.registry import read_pipeline
from support.steps import put, step

REGISTRY = load_registry(())


def warnings(*steps, **fields):
    read = read_pipeline(json.dumps({"id": "p", "steps": steps or [put("a", 1)], **fields}).encode(), REGISTRY)
    assert read.definition, read.faults
    return [(".".join(map(str, fault.location)), f"{fault.message} {fault.remedy}") for fault in read.faults]


def on(event, **fields):
    return {"triggers": [{"type": "event", "event": event, **fields}]}


def waiting(event, **settings):
    return step("w", "flow.waitForEvent", {"event": event, **settings})


@pytest.mark.parametrize(
    ("event", "meant"),
    [
        *((typo, "RunFailed") for typo in ("RunFaild", "runfailed", "run_failed", "RunFialed", "PipelineFailed")),
        *((typo, "RunCompleted") for typo in ("RunComplete", "RunSucceeded", "RunCancelled", "RunFinished")),
        ("TicketCanceled", "TicketCancelled"),
        ("PRMerged", "PrMerged"),
    ],
)
def test_a_misspelt_event_is_warned_of_wherever_one_is_named(event, meant):
    start = {"id": "s", "kind": "trigger", "event": event}
    found = warnings(start, waiting(event), step("e", "event.emit", {"event": event}), **on(event))
    places = {"triggers.0.event", "steps.0.event", "steps.1.with.event", "steps.2.with.event"}
    assert {place for place, _ in found} == places and all(meant in text for _, text in found)


@pytest.mark.parametrize(
    "event",
    ["RunFailed", "release.approved", "BuildFailed", "RunBackup", "TicketEscalated", "TicketUnassigned", "ping"],
)
def test_a_topic_of_ones_own_is_not(event):
    assert warnings(waiting(event), **on(event)) == []


@pytest.mark.parametrize(
    ("event", "match", "words"),
    [
        ("RunFailed", {"pipelineId": "backup"}, "templateId"),
        ("RunFailed", {"template_id": "backup"}, "Did you mean 'templateId'?"),
        ("RunFailed", {"payload.templateId": "backup"}, "Did you mean 'templateId'?"),
        ("RunFailed", {"error.code": 3}, "no field"),
        ("RunFailed", {"unlisted": "false"}, "true or false"),
        ("ExternalPrDetected", {"pr_number": [1, "2"]}, "a number"),
        ("RunFailed", {"templateId": ["a", "b"], "unlisted": False, "parentRunId": None}, None),
        ("PrMerged", {"repo_full_name": "acme/app", "author": "ann", "pr_number": 4}, None),
        ("shipped", {"anything.at.all": 1}, None),
    ],
)
def test_a_match_that_a_known_event_cannot_meet(event, match, words):
    found = warnings(waiting(event, match=match), **on(event, match=match))
    assert [words in text for _, text in found] == ([True, True] if words else [])


def test_what_a_wait_renders_is_left_alone():
    inputs = [{"key": "n", "type": "json"}]
    steps = waiting("PrMerged", match={"pr_number": "{{ n }}"}), {**waiting("RunFailed{{ n }}"), "id": "x"}
    assert warnings(*steps, {**waiting("PrMerged", match="{{ n }}"), "id": "y"}, inputs=inputs) == []


def test_a_webhooks_match_begins_with_a_part_of_the_delivery():
    match = {"ref": "main", "payload.ref": "main", "headers.X-Kind": "a", "query.q": "1", "event": "push"}
    ((place, text),) = warnings(triggers=[{"type": "webhook", "match": match}])
    assert place == "triggers.0.match.ref" and "payload.ref" in text


def test_a_misspelt_field_of_the_event_in_a_template():
    steps = put("a", "{{ templatId }} {{ runId }} {{ extra }}"), put("urls", 1), put("b", "{{ urls }}")
    found = warnings(*steps, **on("RunFailed", input={"at": "{{ failed_step }}"}))
    assert sorted((place, text.rpartition(" ")[2]) for place, text in found) == [
        ("steps.0.with.value", "'templateId'?"),
        ("triggers.0.input.at", "'failedStep'?"),
    ]


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"inputs": [{"key": "to", "default": "copy_{{ n }}"}]}, "inputs.0.default"),
        ({"inputs": [{"key": "to", "type": "json", "default": {"a": ["{{ n }}"]}}]}, "inputs.0.default.a.0"),
        ({"inputs": [{"key": "to", "type": "select", "options": ["{{ n }}"]}]}, "inputs.0.options.0"),
        ({"name": "Deploy {{ n }}"}, "name"),
        (on("done.{{ n }}"), "triggers.0.event"),
        (on("done", match={"env": "{{ n }}"}), "triggers.0.match.env"),
        (on("done", input={"{{ n }}": 1}), "triggers.0.input.{{ n }}"),
        ({"triggers": [{"type": "webhook", "events": ["{{ n }}"]}]}, "triggers.0.events.0"),
        ({"steps": [put("a", 1, label="Build {{ n }}")]}, "steps.0.label"),
        ({"steps": [put("a", 1, outputKey="out_{{ n }}")]}, "steps.0.outputKey"),
        ({"steps": [put("a", 1, outputSchema={"enum": ["{{ n }}"]})]}, "steps.0.outputSchema.enum.0"),
        ({"finally": [put("z", {"{{ n }}": 1})]}, "finally.0.with.value.{{ n }}"),
    ],
)
def test_braces_that_are_never_rendered(fields, place):
    assert [(at, "not rendered" in text) for at, text in warnings(**fields)] == [(place, True)]


def test_braces_in_prose_and_in_what_is_rendered_are_left_alone():
    inputs = [{"key": "n", "default": '{"a": {"b": 1}}', "help": "Used as {{ n }}."}]
    loop = put("a", "{{ item }}", kind="forEach", items=["{{ n }}"], when="{{ true }}")
    again = put("b", 1, repeat={"max": 2, "until": "{{ true }}"})
    triggers = [{"type": "webhook", "secret": "{{ secrets.HOOK }}", "input": {"n": "{{ payload }}"}}]
    prose = {"description": "Gives {{ n }}.", "notes": ["{{ n }}"]}
    assert warnings(loop, again, inputs=inputs, triggers=triggers, concurrencyKey="{{ n }}", **prose) == []
