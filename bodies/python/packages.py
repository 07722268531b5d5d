"""Resolves and installs packages with uv.

For anyone but the owner it runs in a sandbox, takes only wheels from the server's indexes, and has no cache. So no
code of a package runs until the confined script imports it, and nothing that it fetched is ever another's.
"""

import hashlib
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path

from ...activities.processes.confined_tools import Confined, run_tool
from ...activities.processes.sandbox import Mount
from ...activities.python.script_runtime import PYTHON
from ...engine.errors import StepError
from ...settings import Settings
from .cache import cached_folder
from .checking import Examined

_FOR_ANYONE = re.compile(
    r"UV_(INDEX\w*|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|HTTP_\w+|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|OFFLINE"
    r"|EXCLUDE_NEWER)|(?i:(https?|all|no)_proxy)"
)
_FOR_THE_OWNER = re.compile(r"UV_(CONFIG_FILE|NO_CONFIG|KEYRING_PROVIDER)|SSL_\w+|NETRC|XDG_\w+|SSH_AUTH_SOCK")
_PIN = re.compile(r"^([a-z0-9][a-z0-9._-]*)==([^\s;]+)", re.MULTILINE)
_BY_URL = re.compile(r"^\S+ @ (git\+)?", re.MULTILINE)
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_NOISE = re.compile(r"[\u00d7\u2500-\u257f\u25b6]|^error:|hint: While the active Python.*")
"""uv's drawing, and advice that is for a project."""
_LONGEST_COMPLAINT = 1_500


def versions_in(pins: str) -> list[str]:
    return list(dict.fromkeys(f"{name}=={version}" for name, version in _PIN.findall(pins)))


def unfit_python(wanted: str | None) -> str | None:
    from packaging.specifiers import SpecifierSet

    if wanted is None or SpecifierSet(wanted).contains(platform.python_version().rstrip("+"), prereleases=True):
        return None
    return f"the script requires Python {wanted}, and Stepwell runs on {platform.python_version()} here"


async def resolve(settings: Settings, confined: Confined | None, asked: Examined, earlier: str, scratch: Path) -> str:
    """For every platform, from this Python on. What `earlier` has pinned stays, as far as it fits."""
    (output := scratch / "pins.txt").write_text("\n".join(versions_in(earlier)))
    command = ["pip", "compile", "-", "--universal", "--generate-hashes", "--no-header", "--no-annotate"]
    command += ["--python", PYTHON, "--python-version", f"{sys.version_info.major}.{sys.version_info.minor}"]
    command += ["--output-file", str(output), *([] if earlier else ["--refresh"])]
    command += ["--exclude-newer", asked.exclude_newer] if asked.exclude_newer else []
    wanted = "\n".join(one.text for one in asked.requirements)
    await _uv(settings, confined, [*command, *(["--no-build"] if confined else [])], scratch, wanted)
    # The owner's configuration may have uv write down its indexes, with their logins.
    return "".join(line for line in output.read_text().splitlines(keepends=True) if not line.startswith(("-", "#")))


def environment(
    settings: Settings, confined: Confined | None, pins: str, say: Callable[[str], object]
) -> AbstractAsyncContextManager[Path]:
    """A virtual environment with exactly these packages. An editor's is of their workspace alone."""
    confined = confined if pins else None
    if confined and _BY_URL.search(pins):
        cause = f"only the owner may take a package from an address, and this is by {confined.rights.whose}"
        raise StepError(cause, retry=False)

    async def build(folder: Path) -> None:
        await _uv(settings, confined, ["venv", "--no-project", "--python", PYTHON, str(folder)], folder)
        if not pins:
            return
        say(f"Installing {', '.join(versions_in(pins)) or 'its packages'}, once for this worker.")
        command = ["pip", "install", "-r", "-", "--no-deps", "--python", str(folder / "bin" / "python")]
        # With links, a script that changed a package's file would change it in the cache too.
        command += ["--link-mode", "copy", *(["--no-build"] if confined else [])]
        # A commit is its own hash. Those of the other packages are checked all the same.
        command += [] if any(_BY_URL.findall(pins)) else ["--require-hashes"]
        try:
            await _uv(settings, confined, command, folder, pins)
        except StepError as error:
            raise StepError(f"its packages could not be installed: {error}", retry=error.retry) from None
        # Not by uv, which would start the environment's Python, and so run the packages' `.pth` files.
        compiling = [PYTHON, "-I", "-S", "-m", "compileall", "-qq", "-j", "0", str(folder / "lib")]
        await run_tool(confined, compiling, {}, Path("/"), [Mount(folder, writable=True)])

    whose = confined and confined.context.workspace_id
    key = hashlib.sha256(repr((pins, whose, PYTHON, sys.version, settings.home)).encode()).hexdigest()[:24]
    return cached_folder(settings, f"{'editors' if confined else 'owner'}-{key}", build)


async def _uv(
    settings: Settings, confined: Confined | None, words: Sequence[str], folder: Path, stdin: str = ""
) -> None:
    from uv import find_uv_bin

    passed = [_FOR_ANYONE] if confined else [_FOR_ANYONE, _FOR_THE_OWNER]
    variables = {name: value for name, value in os.environ.items() if any(one.fullmatch(name) for one in passed)}
    variables |= {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0"}
    links = [Path(one) for one in variables.get("UV_FIND_LINKS", "").split(",") if one.startswith("/")]
    mounts = [Mount(folder, writable=True), *(Mount(one, writable=False) for one in links)]
    async with AsyncExitStack() as stack:
        if confined:
            options = ["--no-cache", "--no-config"]
        else:
            options = ["--cache-dir", str(await stack.enter_async_context(cached_folder(settings, "downloads")))]
        command = [find_uv_bin(), "--quiet", "--color", "never", *options, *words]
        # From the root, where it finds no project whose settings it would follow.
        done = await run_tool(confined, command, variables, Path("/"), mounts, stdin.encode())
    if done.code:
        said = " ".join(_NOISE.sub(" ", _LOGIN.sub("", done.stderr)).split()).replace(" cause: ", ": ")
        raise StepError(said[:_LONGEST_COMPLAINT] or f"uv ended with status {done.code}")
