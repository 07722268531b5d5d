"""Unpacks a backup into an empty home."""

import gzip
import os
import tarfile
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

import msgspec
from sqlalchemy import URL

from ...control.runs.restored import runs_that_may_repeat_effects
from ...engine.errors import Refused
from ...settings import Settings
from ...store.database import Database
from ...store.plans import Plans
from ..output import counted
from .backups import MANIFEST, Manifest, require_embedded
from .home_locks import HomeLocks

_DRAFT = ".restoring-"
_RUNS_NAMED = 20


def restore_home(settings: Settings, file: Path, *, move: bool, resume: bool) -> Manifest:
    require_embedded(settings)
    if not file.is_file():
        raise Refused(f"There is no file {file}.")
    home = settings.home
    in_use = Refused(f"{home} is not empty. Move it away, or set STEPWELL_HOME to a new folder.")
    if not (claim := HomeLocks(settings).claim("stack")):
        raise in_use
    with claim:
        if any(path.name != "locks" and not path.name.startswith(_DRAFT) for path in home.iterdir()):
            raise in_use
        # Inside the home, which may be a volume of its own.
        with tempfile.TemporaryDirectory(dir=home, prefix=_DRAFT) as folder:
            draft = Path(folder)
            manifest = _unpack(file, draft)
            if manifest.home != str(home) and any(draft.glob("spaces/*/*/*")) and not move:
                raise Refused(
                    f"The backup has agents' checkouts, which name their place in {manifest.home}. Set STEPWELL_HOME "
                    "to that folder. With --move it is restored here, and runs must not go on in those checkouts."
                )
            if not resume:
                _refuse_repeated_effects(draft / settings.database_file.name)
            home.chmod(0o700)
            for path in list(draft.iterdir()):
                path.rename(home / path.name)
        os.sync()
    return manifest


def _refuse_repeated_effects(store: Path) -> None:
    with closing(Database(URL.create("sqlite", database=str(store)).render_as_string())) as database:
        found = database.read_now(runs_that_may_repeat_effects, Plans(database))
    if found:
        named = ", ".join(found[:_RUNS_NAMED]) + (" and others" if found[_RUNS_NAMED:] else "")
        raise Refused(
            f"The backup has {counted(len(found), 'open run')} that would go on unattended to steps that are not "
            f"idempotent, and may have done them since: {named}. Restore with --resume. "
            "To keep any from going on, first start `stepwell up --no-worker` and cancel it."
        )


def _unpack(file: Path, draft: Path) -> Manifest:
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            archive.extractall(draft, filter=_inside_only)
            # The checksum is at the very end.
            stream.read()
        manifest = msgspec.json.decode((draft / MANIFEST).read_bytes(), type=Manifest)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, FileNotFoundError, msgspec.DecodeError) as error:
        raise Refused(f"{file} is damaged, or is not from `stepwell backup`: {error}") from None
    (draft / MANIFEST).unlink()
    return manifest


def _inside_only(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo:
    """A run's symbolic links may point anywhere, but nothing is written through one. All becomes this user's."""
    if not (member.isfile() or member.isdir() or member.issym()):
        raise tarfile.SpecialFileError(member)
    return tarfile.tar_filter(member, folder).replace(uid=os.getuid(), gid=os.getgid(), uname="", gname="")
