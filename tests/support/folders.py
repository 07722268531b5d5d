"""Folders to publish: on disk, in a git repository, or straight in a request."""

import json
import subprocess

from support.steps import put, step


def pipeline(name, *steps, **fields):
    return json.dumps({"id": name, "steps": steps or [put("done", name)], **fields}, indent=1)


def call(name):
    return step(f"call_{name}", "flow.callPipeline", {"templateId": name}, outputKey=name)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def committed(folder, remote):
    """Makes it a repository, and gives the commit. The remote is never contacted."""
    for arguments in (["init"], ["remote", "add", "origin", remote], ["add", "."], ["commit", "-m", "Begin"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def send(stack, files, route="/publish", **options):
    parts = [("files", (name, content)) for name, content in files.items()]
    return stack.api.post(route, files=[("options", (None, json.dumps({"source": "ops", **options}))), *parts])


def actions(answer):
    return {change["id"]: change["action"] for change in answer["changes"]}
