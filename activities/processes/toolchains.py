"""What every sandbox may read: the system, and the toolchains that the worker's PATH leads to."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cachetools import TTLCache, cached
from platformdirs import user_cache_path

from ...control.shortages import unless_unreadable
from .mounts import Access, View, trace

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/nix/store"),
    *("/gnu/store", "/var/lib/dpkg", "/var/lib/ca-certificates", "/var/cache/fontconfig", "/etc/resolv.conf"),
)
_OF_THE_DISTRIBUTION = ("/usr/bin", "/usr/sbin", "/bin", "/sbin")
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
# Any of these says that a folder is a toolchain and nothing else: a venv, conda, pyenv, asdf, brew, Node, Java, Go.
_MARKS = ("pyvenv.cfg", "conda-meta", "versions", "installs", "Cellar", "include/node", "include/jni.h", "pkg/tool")
_BESIDE_PROGRAMS = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".sh", ".jar")
# These look in HOME, which is another in a sandbox.
_MANAGERS = {
    "RUSTUP_HOME": ".rustup",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
}
_NAME_A_PLACE = (
    *("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "PIP_CERT"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "NIX_SSL_CERT_FILE"),
    *("NPM_CONFIG_CAFILE", "npm_config_cafile", "CONDA_SSL_VERIFY"),
)
_KEPT_SECONDS = 60


class Toolchains(NamedTuple):
    view: View
    """Shared, so copy it to change it."""
    variables: Mapping[str, str]
    """With which programs find their toolchains and the machine's certificates."""


def toolchains() -> Toolchains:
    """May block."""
    named = tuple((name, value) for name in (*_MANAGERS, *_NAME_A_PLACE) if (value := os.environ.get(name)))
    return _toolchains(os.environ.get("PATH", os.defpath), Path.home(), user_cache_path("stepwell"), named)


@cached(TTLCache(8, _KEPT_SECONDS), lock=threading.Lock())
def _toolchains(search_path: str, home: Path, cache: Path, named: tuple[tuple[str, str], ...]) -> Toolchains:
    variables = {name: str(home / folder) for name, folder in _MANAGERS.items() if os.access(home / folder, os.X_OK)}
    variables |= named
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    places = [*map(Path, (sys.prefix, sys.base_prefix, *variables.values())), cache]
    places += program_files(Path(sys.executable))
    for folder in dict.fromkeys(map(Path, search_path.split(os.pathsep))):
        if folder.is_absolute() and str(folder) not in _OF_THE_DISTRIBUTION:
            places += _toolchain_of(folder)
            with unless_unreadable():
                links = [path for path in folder.iterdir() if path.is_symlink() and _is_program(path)]
                places += [place for link in links for place in program_files(link)]
    view = View()
    for path in _SYSTEM:
        view.show(trace(path))
    # It may be below /opt.
    if (account := trace(home)) and account.real not in view.places:
        view.hide([home])
    system = view.copy()
    for traced in filter(None, (trace(place) for place in dict.fromkeys(places) if place.is_absolute())):
        view.links |= {link: target for link, target in traced.links.items() if not system.shows(link)}
        # A folder may be in Stepwell's home, which is hidden later.
        is_new = not view.shows(traced.real) or Path(traced.real).is_dir()
        if is_new and traced.real not in view.places and not _holds_more(Path(traced.real)):
            view.places[traced.real] = Access.READ
    # With these hooks, pyenv fails every `pip install` in the end, as it cannot write its shims anew.
    view.hide(place.parent / "pyenv.d/exec" for place in places if place.name == "shims")
    return Toolchains(view, variables)


def program_files(program: Path) -> Iterator[Path]:
    """What it takes to run it: the file, and the toolchain or the npm package that it is a part of."""
    if not (traced := trace(program)):
        return
    yield program
    for path in map(Path, dict.fromkeys((str(program), traced.real))):
        if "node_modules" in path.parts:
            yield Path(*path.parts[: path.parts.index("node_modules") + 1])
        elif path.parent.name in _PROGRAM_FOLDERS:
            yield from _toolchain_of(path.parent)
            # A venv's programs run the Python that it was made from.
            if (python := trace(path.with_name("python"))) and Path(python.real).parent != path.parent:
                yield path.with_name("python")
                yield from _toolchain_of(Path(python.real).parent)


def _is_program(real: Path) -> bool:
    """By its first bytes too, since on a Windows disk every file counts as executable."""
    with unless_unreadable():
        if os.access(real, os.X_OK) and real.is_file():
            with real.open("rb") as file:
                return file.read(4).startswith((b"\x7fELF", b"#!"))
    return False


def is_code(real: Path) -> bool:
    return (real.suffix in _SCRIPTS and real.is_file()) or _is_program(real)


def _toolchain_of(programs: Path) -> list[Path]:
    """Many a tool keeps its login beside its `bin`, so the folder above is shown only if it is known to hold none."""
    prefix = programs.parent
    if programs.name not in _PROGRAM_FOLDERS:
        return [programs]
    if not _holds_more(prefix.resolve()) and any(os.access(prefix / mark, os.F_OK) for mark in _MARKS):
        return [prefix, programs]
    return [programs, *(prefix / name for name in _BESIDE_PROGRAMS)]


def _holds_more(folder: Path) -> bool:
    home = Path.home().resolve()
    return home.is_relative_to(folder) or folder == home / ".local"
