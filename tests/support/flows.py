"""Short ways to write Activepieces flows, and to run them."""

import itertools

from stepwell.features.activepieces.format.deep_json import dumps
from support.stack import ok

_names = itertools.count()


def chain(*steps):
    """Links the steps, and gives the first."""
    for step, following in itertools.pairwise(steps):
        step["nextAction"] = following
    return steps[0] if steps else None


def _step(name, kind, settings, retry=False, go_on=False, **fields):
    options = {"retryOnFailure": {"value": retry}, "continueOnFailure": {"value": go_on}}
    settings = settings | ({"errorHandlingOptions": options} if retry or go_on else {})
    return {"name": name, "displayName": name, "type": kind, "valid": True, "settings": settings, **fields}


def piece(name, which, action, input=None, version="0.13.3", **fields):
    settings = {"pieceName": f"@activepieces/piece-{which}", "pieceVersion": version, "actionName": action}
    return _step(name, "PIECE", settings | {"input": input or {}}, **fields)


def mapper(name, mapping=None, **fields):
    return piece(name, "data-mapper", "advanced_mapping", {"mapping": mapping or {"ran": name}}, **fields)


def failing(name, message="boom", **fields):
    return piece(name, "flow-helper", "failFlow", {"message": message}, **fields)


def code(name, source, input=None, **fields):
    return _step(name, "CODE", {"sourceCode": {"code": source, "packageJson": "{}"}, "input": input or {}}, **fields)


def loop(name, items, *steps, **fields):
    return _step(name, "LOOP_ON_ITEMS", {"items": items}, firstLoopAction=chain(*steps), **fields)


def router(name, *branches, mode="EXECUTE_FIRST_MATCH", **fields):
    """Each branch is a value that must be true, or None for the fallback, and then its steps."""
    described = [
        {"branchName": f"b{number}", "branchType": "FALLBACK"}
        if test is None
        else {
            "branchName": f"b{number}",
            "branchType": "CONDITION",
            "conditions": [[{"operator": "BOOLEAN_IS_TRUE", "firstValue": test}]],
        }
        for number, (test, *_) in enumerate(branches, 1)
    ]
    children = [chain(*steps) for _, *steps in branches]
    return _step(name, "ROUTER", {"executionType": mode, "branches": described}, children=children, **fields)


def trigger(which="webhook", name="catch_webhook", **input):
    settings = {"pieceName": f"@activepieces/piece-{which}", "pieceVersion": "0.1.5", "triggerName": name}
    return _step("trigger", "PIECE_TRIGGER", settings | {"input": input})


def flow(*steps, start=None, schema="22"):
    return {
        "displayName": f"Flow {next(_names)}",
        "schemaVersion": schema,
        "trigger": chain(start or trigger(), *steps),
    }


def publish(stack, file):
    content = file if isinstance(file, bytes) else dumps(file)
    return ok(stack.api.post("/templates?publish=true", content=content))["id"]


def run_flow(stack, *steps, input=None, status="completed"):
    return stack.ended(stack.start(publish(stack, flow(*steps)), input), status)


def outputs(run):
    return {name: entry["output"] for name, entry in run["state"].items() if name != "trigger" and "output" in entry}


def webhook_url(stack, flow_id):
    (token,) = (one["token"] for one in stack.items("/triggers", templateId=flow_id) if one["type"] == "webhook")
    return f"{stack.url}/webhooks/{token}"
