"""Installs programs from conda-forge into the user's cache, once."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from ...engine.errors import StepError, StepwellError
from ..locks import FileLock


@dataclass(frozen=True)
class CondaProgram:
    name: str
    """Of its folder in the cache, and of its program unless `programs` names them."""
    title: str
    package: str | tuple[str, ...]
    megabytes: int
    remedy: str
    """For when it cannot be installed."""
    programs: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        """Where its first program is, once it is installed. The others are beside it."""
        return user_cache_path("stepwell") / self.name / "bin" / (self.programs or (self.name,))[0]

    @property
    def is_installed(self) -> bool:
        return all(self.path.with_name(name).exists() for name in self.programs or (self.name,))

    def installed(self) -> Path:
        """Gives `path`. Blocks while this or another process installs it."""
        if not self.is_installed:
            cache = user_cache_path("stepwell")
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / "install.lock") as lock:
                lock.acquire()
                if not self.is_installed:
                    self._install(cache)
        return self.path

    async def installed_for_step(self, log: Callable[[str], object]) -> Path:
        """As `installed`, and fails the step if it cannot be."""
        import asyncio

        if not self.is_installed:
            log(f"Installing {self.title} from conda-forge, once.")
        try:
            return await asyncio.to_thread(self.installed)
        except StepwellError as error:
            raise StepError(str(error)) from None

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
            thread.submit(asyncio.run, self._fetch(work, cache / self.name)).result()
        except Exception as error:
            raise StepwellError(f"Could not install {self.title} from conda-forge: {error}\n{self.remedy}") from error
        finally:
            thread.shutdown(wait=False)
        shutil.rmtree(cache / self.name, ignore_errors=True)
        (work / "prefix").rename(cache / self.name)
        shutil.rmtree(work, ignore_errors=True)

    async def _fetch(self, work: Path, destination: Path) -> None:
        """Packages write their own folder into scripts and libraries, so they are told where it will be."""
        import rattler

        progress = sys.stderr.isatty()
        gateway = rattler.Gateway(cache_dir=work / "index", show_progress=progress)
        packages = [self.package] if isinstance(self.package, str) else list(self.package)
        records = await rattler.solve(
            ["conda-forge"], packages, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(
            records,
            work / "prefix",
            cache_dir=work / "packages",
            alternative_target_prefix=destination,
            show_progress=progress,
        )
