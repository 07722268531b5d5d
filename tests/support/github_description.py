"""GitHub's OpenAPI description, fetched once from npm, and what it says of a request and its answer."""

import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from jsonschema import Draft4Validator
from platformdirs import user_cache_path

_VERSION = "24.0.0"


def _fetched():
    kept = user_cache_path("stepwell", ensure_exists=True) / f"github-openapi-{_VERSION}.json"
    if not kept.exists():
        if not shutil.which("npm"):
            pytest.skip("npm is needed to fetch GitHub's OpenAPI description")
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            command = ["npm", "pack", f"@octokit/openapi@{_VERSION}"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode:
                pytest.skip(f"npm could not fetch GitHub's OpenAPI description: {done.stderr[-300:]}")
            with tarfile.open(next(Path(folder).glob("*.tgz")), "r|gz") as package:
                member = next(one for one in package if one.name == "package/generated/api.github.com.json")
                (draft := Path(folder, "draft")).write_bytes(package.extractfile(member).read())
            draft.rename(kept)
    return json.loads(kept.read_bytes())


class Description:
    """Stricter than GitHub, in that a field which it does not describe is a fault. An answer may leave fields out."""

    def __init__(self):
        self._spec = _fetched()
        # `/issues/comments` before `/issues/{issue_number}`.
        paths = sorted(self._spec["paths"], key=lambda path: path.count("{"))
        self._paths = [(re.compile(re.sub(r"\{[^}]+\}", "[^/]+", path)), path) for path in paths]

    def faults(self, request, reply):
        method, path = request.method.lower(), request.path.removeprefix("/api/v3")
        matching = (self._spec["paths"][name].get(method) for pattern, name in self._paths if pattern.fullmatch(path))
        if not (operation := next(filter(None, matching), None)):
            return [f"{method} {path}: no such operation"]
        parameters = {one["name"]: one for one in map(self._followed, operation.get("parameters", ()))}
        found = [f"no parameter {name}" for name in request.query if name not in parameters]
        for name in request.query.keys() & parameters.keys():
            if (allowed := self._followed(parameters[name]["schema"]).get("enum")) and request.query[name][
                0
            ] not in allowed:
                found.append(f"{name} cannot be {request.query[name][0]}")
        if request.body:
            found += self._check(operation["requestBody"], request.json, whole=True)
        if not (answer := operation["responses"].get(str(reply.status))):
            found.append(f"it never answers {reply.status}")
        else:
            found += self._check(answer, reply.body, whole=False)
        return [f"{method} {path}: {fault}" for fault in found]

    def _check(self, part, value, whole):
        schema = self._plain(self._followed(part)["content"]["application/json"]["schema"], whole)
        return [f"{error.json_path}: {error.message[:200]}" for error in Draft4Validator(schema).iter_errors(value)]

    def _followed(self, part):
        while "$ref" in part:
            _, _, kind, name = part["$ref"].split("/")
            part = self._spec["components"][kind][name]
        return part

    def _plain(self, schema, whole):
        """From OpenAPI 3.0's dialect to JSON Schema."""
        schema = self._followed(schema)
        kept = "type", "enum", "maxLength", "minItems", *(["required"] if whole else [])
        plain = {name: schema[name] for name in kept if name in schema}
        if "properties" in schema:
            plain["properties"] = {name: self._plain(part, whole) for name, part in schema["properties"].items()}
            plain["additionalProperties"] = bool(schema.get("additionalProperties"))
        if "items" in schema:
            plain["items"] = self._plain(schema["items"], whole)
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            plain["anyOf"] = [self._plain(part, whole) for part in choices]
        if schema.get("nullable"):
            plain |= {"type": [plain["type"], "null"]} if "type" in plain else {}
            plain |= {"enum": [*plain["enum"], None]} if "enum" in plain else {}
            plain.get("anyOf", []).append({"type": "null"})
        return plain
