"""Installs a program from conda-forge into the user's cache, once."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from ...engine.errors import StepwellError
from ..locks import FileLock


@dataclass(frozen=True)
class CondaProgram:
    name: str
    """Of its file."""
    title: str
    package: str
    megabytes: int
    remedy: str
    """For when it cannot be installed."""

    def installed(self) -> Path:
        """Blocks while this or another process installs it."""
        cache = user_cache_path("stepwell")
        program = cache / self.name / "bin" / self.name
        if not program.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / "install.lock") as lock:
                lock.acquire()
                if not program.exists():
                    self._install(cache)
        return program

    def _install(self, cache: Path) -> None:
        """Builds the folder under another name, so that an interrupted install never passes for a whole one."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        size = f"a {self.megabytes} MB download, once"
        print(f"Installing {self.title} ({size}) into {cache} ...", file=sys.stderr, flush=True)
        work = cache / "installing"
        shutil.rmtree(work, ignore_errors=True)
        # In a thread of its own, since the caller may have a running event loop.
        thread = ThreadPoolExecutor(1)
        try:
            thread.submit(asyncio.run, self._fetch(work)).result()
        except Exception as error:
            raise StepwellError(f"Could not install {self.title} from conda-forge: {error}\n{self.remedy}") from None
        finally:
            thread.shutdown(wait=False)
        shutil.rmtree(cache / self.name, ignore_errors=True)
        (work / "prefix").rename(cache / self.name)
        shutil.rmtree(work, ignore_errors=True)

    async def _fetch(self, work: Path) -> None:
        import rattler

        progress = sys.stderr.isatty()
        gateway = rattler.Gateway(cache_dir=work / "index", show_progress=progress)
        records = await rattler.solve(
            ["conda-forge"], [self.package], gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, work / "prefix", cache_dir=work / "packages", show_progress=progress)
