"""Code steps: TypeScript or JavaScript, bundled with its dependencies by esbuild and run in a warm process."""

import asyncio
import hashlib
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from ....activities.processes.confined_tools import Confined, confined_step, run_tool
from ....activities.processes.npm import BUNDLES, installed
from ....activities.processes.sandbox import Mount
from ....engine.bodies import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json
from .host import POOL
from .packages import dependencies_of

_CHECKS_AT_ONCE = 4
_ESBUILD = {"esbuild": "0.28.2"}
_OPTIONS = "--bundle --platform=node --format=cjs --target=node20 --loader=ts --sourcefile=code.ts --tsconfig-raw={}"


async def run_code(context: StepContext, *, code: str, package_json: Json, inputs: Json) -> Json:
    """Calls the function that the module exports as `code`. Raises `host.Thrown` with what it throws."""
    dependencies, confined = dependencies_of(package_json), await confined_step(context)
    folder = await installed(dependencies, context.log, confined=confined)
    bundle = folder / BUNDLES / f"{hashlib.sha256(code.encode()).hexdigest()[:32]}.cjs"
    if not bundle.exists():
        # Reading the map of a whole library would slow every call.
        await _compile(code, bundle, context.log, confined, with_source_map=not dependencies)
    request = {
        "call": "code",
        "bundle": str(bundle),
        "inputs": inputs,
        "directory": str(context.run_dir.absolute()),
        "environment": {**context.environment, "STEPWELL_IDEMPOTENCY_KEY": context.idempotency_key},
    }
    async with POOL.host((context.workspace_id, "code", folder), confined, folder, context.run_dir) as host:
        return await host.call(request, context.write, {})


async def compiler(log: Callable[[str], object]) -> Path:
    folder = await installed(_ESBUILD, log)
    if not (program := next(folder.glob("node_modules/@esbuild/*/bin/esbuild"), None)):
        raise StepError(f"npm left out esbuild's program for this platform. Delete {folder} to install it again")
    return program


async def _compile(
    code: str, bundle: Path, log: Callable[[str], object], confined: Confined | None, *, with_source_map: bool
) -> None:
    """An import can name any file, so the compiler is confined as the code will be."""
    program, folder = await compiler(log), bundle.parent.parent
    argv = [str(program), *_OPTIONS.split(), "--log-level=error", "--color=false"]
    argv += ["--sourcemap=inline", "--sources-content=false"] if with_source_map else []
    bundle.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=bundle.parent) as drafts:
        draft = Path(drafts) / bundle.name
        mounts = Mount(program, writable=False), Mount(folder, writable=False), Mount(draft.parent, writable=True)
        done = await run_tool(confined, [*argv, f"--outfile={draft}"], {}, folder, mounts, code.encode())
        if done.code:
            faults = done.stderr.replace("✘ [ERROR] ", "").partition("  You can mark the path")
            remedy = "\nName the package among the dependencies." if faults[1] else ""
            raise StepError(f"the code does not compile: {faults[0].strip()}{remedy}", retry=False)
        draft.replace(bundle)


async def install_for_code(context: StepContext, package_json: Json) -> None:
    await installed(dependencies_of(package_json), context.log, confined=await confined_step(context))
    await compiler(context.log)


async def errors_of(checks: Iterable[Callable[[], Awaitable[object]]]) -> list[StepError | None]:
    """What each check raised, in their order. A few run at a time."""
    room = asyncio.Semaphore(_CHECKS_AT_ONCE)

    async def error_of(check: Callable[[], Awaitable[object]]) -> StepError | None:
        async with room:
            try:
                await check()
            except StepError as error:
                return error
        return None

    return await asyncio.gather(*map(error_of, checks))
