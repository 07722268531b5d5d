"""Decision codes, and the signals that carry them."""

import json

from support.stack import ok


def ask_for_code(stack, gate, decision="approved", **more):
    given = {"decision": decision, "gateId": gate["gateId"], **more}
    return stack.api.post(f"/runs/{gate['runId']}/gates/{gate['stepId']}/codes", json=given)


def code_for(stack, gate, decision="approved", **more):
    return ok(ask_for_code(stack, gate, decision, **more))["code"]


def signal(stack, run, given, name="decide"):
    stack.temporal("workflow", "signal", "--workflow-id", run["id"], "--name", name, "--input", json.dumps(given))
