"""A workspace of a test's own, on the shared stack."""

import copy
import re
import shlex
import uuid

from support.stack import ok


def new_workspace(stack, name=None):
    """The same stack, with its API and its command line turned to a new workspace, whose name is `.workspace`."""
    name = name or f"w-{uuid.uuid4().hex[:12]}"
    ok(stack.api.post(f"{stack.url}/api/workspaces", json={"id": name}))
    inside = copy.copy(stack)
    inside.workspace, inside.api = name, stack.client(stack.token, name)
    inside.env = stack.env | {"STEPWELL_WORKSPACE": name}
    return inside


def new_token(inside, name, role):
    return ok(inside.api.post("/tokens", json={"name": name, "role": role}))["token"]


def person(inside, name, role):
    """An API client that is this person."""
    return inside.client(new_token(inside, name, role), inside.workspace)


def set_secret(stack, name, value):
    ok(stack.api.put(f"/secrets/{name}", json={"value": value}))


def signed_in_as(inside, name, role="editor"):
    """The same stack, with its API and its command line turned to a new token."""
    token, theirs = new_token(inside, name, role), copy.copy(inside)
    theirs.api = inside.client(token, getattr(inside, "workspace", "default"))
    theirs.env = inside.env | {"STEPWELL_URL": inside.url, "STEPWELL_TOKEN": token}
    return theirs


def run_quoted(owner, message):
    """Runs the last command that a refusal quotes, word for word."""
    words = shlex.split(re.findall(r"`([^`]*stepwell [^`]+)`", message)[-1])
    variables = dict(word.split("=") for word in words[: words.index("stepwell")])
    return owner.cli(*words[words.index("stepwell") + 1 :], **{"STEPWELL_WORKSPACE": "default", **variables})
