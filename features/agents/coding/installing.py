"""Installs the pinned version of a preset into the user's cache, with the programs that it needs."""

import platform
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ....activities.processes import npm
from ....activities.processes.conda import CondaProgram
from ....engine.errors import StepError
from ..models import PresetName

_RIPGREP = CondaProgram("rg", "ripgrep", "ripgrep", 2, "Check the worker's network.")
_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64", "arm64": "arm64"}


class Installed(NamedTuple):
    command: list[str]
    folders: Sequence[Path] = ()
    """All that it needs to read."""
    path: Sequence[Path] = ()
    """For the end of its PATH, where they displace no program of the project's."""


class _Release(NamedTuple):
    packages: dict[str, str]
    entry: str
    arguments: tuple[str, ...] = ()


def _release(preset: PresetName, system: str) -> _Release:
    """Native programs are named outright. As optional dependencies, npm would pass over a download that failed."""
    match preset:
        case "claude-code":
            adapter = "@agentclientprotocol/claude-agent-acp"
            packages = {adapter: "0.117.1", f"@anthropic-ai/claude-agent-sdk-{system}": "0.3.341"}
            return _Release(packages, f"{adapter}/dist/index.js")
        case "codex":
            adapter, codex, version = "@agentclientprotocol/codex-acp", "@openai/codex", "0.177.4"
            packages = {adapter: "2.14.1", codex: version, f"{codex}-{system}": f"npm:{codex}@{version}-{system}"}
            return _Release(packages, f"{adapter}/dist/index.js")
        case "gemini":
            return _Release({"@google/gemini-cli": "0.72.0"}, "@google/gemini-cli/bundle/gemini.js", ("--acp",))
        case "opencode":
            # The package opencode-ai only picks one of these, by a script. The baseline needs no AVX2.
            package = f"opencode-{system}".replace("x64", "x64-baseline")
            return _Release({package: "1.19.5"}, f"{package}/bin/opencode", ("acp",))


async def install(preset: PresetName, log: Callable[[str], object]) -> Installed:
    if not (processor := _PROCESSORS.get(platform.machine())):
        raise StepError(f"{preset} is not built for this worker's processor, {platform.machine()}", retry=False)
    release = _release(preset, f"{sys.platform}-{processor}")
    node = await npm.NODE.installed_for_step(log)
    programs = [node, await _RIPGREP.installed_for_step(log)] if preset == "opencode" else [node]
    folder = await npm.installed(release.packages, log, npm.Node(str(node), str(node.with_name("npm"))))
    entry = folder / "node_modules" / release.entry
    command = [*([str(node)] if entry.suffix == ".js" else []), str(entry), *release.arguments]
    return Installed(command, [folder, *(one.parents[1] for one in programs)], [one.parent for one in programs])
