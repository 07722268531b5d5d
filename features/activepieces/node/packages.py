"""The npm packages that a code step names."""

import re

from ....engine import jsondata
from ....engine.errors import StepError
from ....engine.jsondata import Json
from ..catalogue import PACKAGE_NAME

# A path would read the worker's files, and a git address runs its scripts whatever npm is told.
_FROM_THE_REGISTRY = re.compile(rf"(?:npm:{PACKAGE_NAME.pattern}@)?(?!\.)[\w.^~<>=*|+ -]*(?<!\.tgz)(?<!\.tar)(?<!\.gz)")


def dependencies_of(package_json: Json) -> dict[str, str]:
    """Takes a package.json, as text or as data. Nothing in it counts but `dependencies`."""
    manifest = package_json
    if isinstance(manifest, str):
        try:
            manifest = jsondata.parse(manifest.strip() or "{}")
        except ValueError as error:
            raise StepError(f"packageJson is not JSON: {error}", retry=False) from None
    manifest = manifest or {}
    if not isinstance(manifest, dict) or not isinstance(wanted := manifest.get("dependencies") or {}, dict):
        raise StepError('packageJson must look like {"dependencies": {"NAME": "VERSION"}}', retry=False)
    for name, version in wanted.items():
        if not PACKAGE_NAME.fullmatch(name):
            raise StepError(f"{name[:128]!r} is not the name of an npm package", retry=False)
        if not isinstance(version, str) or not _FROM_THE_REGISTRY.fullmatch(version):
            given = f"{name} has {str(version)[:128]!r}"
            raise StepError(f'a dependency needs a version from the registry, as in "1.2.3", and {given}', retry=False)
    return wanted
