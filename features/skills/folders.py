"""A workspace's skills, a folder each, and the quarantine beside them."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from ...activities.locks import FileLock
from ...engine.errors import NotFound, Refused
from ...engine.limits import MB
from .rules import Finding, finding, findings_in

LARGEST_FILE = 5 * MB


class SkillFile(NamedTuple):
    data: bytes
    executable: bool = False


class Skill(TypedDict):
    slug: str
    status: Literal["installed", "held", "quarantined"]
    path: str
    findings: list[Finding]


class SkillFolders:
    """Every method blocks."""

    def __init__(self, home: Path, workspace: str) -> None:
        self._folder, self._quarantine = home / "skills" / workspace, home / "quarantine" / workspace
        self._held = self._quarantine / "held"

    def slugs(self) -> list[str]:
        return sorted({*_folders_in(self._folder), *_folders_in(self._held)})

    def skills(self) -> list[Skill]:
        """Those that are installed or held, and then every copy in quarantine with what it was put there for."""
        installed = [self._installed(slug, []) for slug in _folders_in(self._folder)]
        return [*installed, *(self._on_hold(slug, []) for slug in _folders_in(self._held)), *self._quarantined()]

    def install(self, slug: str, files: Mapping[str, SkillFile]) -> tuple[Skill, str]:
        """Replaces the skill as a whole, or holds one that fails for `analyze`. Gives it, and a hash of its files."""
        digest = hashlib.sha256()
        with self._locked(), tempfile.TemporaryDirectory(dir=self._quarantine, prefix=".new-") as scratch:
            new = Path(scratch, "new")
            for name, file in sorted(files.items()):
                digest.update(f"{name}\0{file.executable}\0{len(file.data)}\0".encode() + file.data)
                try:
                    (new / name).parent.mkdir(parents=True, exist_ok=True)
                    (new / name).write_bytes(file.data)
                except OSError as error:
                    raise Refused(f"The skill's file {name[:200]!r} cannot be written: {error.strerror}.") from None
                (new / name).chmod(0o755 if file.executable else 0o644)
            self._discard(self._held / slug)
            findings = list(_scan(new))
            skill = self._installed(slug, findings) if _passes(findings) else self._on_hold(slug, findings)
            self._discard(Path(skill["path"]))
            shutil.move(new, skill["path"])
        return skill, digest.hexdigest()

    def analyze(self, slug: str, allowed: Collection[str]) -> Skill:
        """Of a skill that is in quarantine already, it gives the latest report."""
        with self._locked():
            places = () if slug in ("", ".", "..") or "/" in slug else (self._held / slug, self._folder / slug)
            if not (folder := next(filter(os.path.isdir, places), None)):
                if earlier := [skill for skill in self._quarantined() if skill["slug"] == slug]:
                    return earlier[-1]
                raise NotFound(
                    f"There is no skill {slug[:200]!r} in {self._folder}. Add it with `stepwell skills add`."
                )
            findings = [one for one in _scan(folder) if f"{slug}:{one['rule']}" not in allowed]
            if _passes(findings):
                if folder.parent == self._held:
                    self._discard(self._folder / slug)
                    shutil.move(folder, self._folder / slug)
                return self._installed(slug, findings)
            dated = self._quarantine / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
            report: Skill = {"slug": slug, "status": "quarantined", "path": str(dated / slug), "findings": findings}
            dated.mkdir()
            dated.with_name(f"{dated.name}.json").write_text(json.dumps(report, indent=2))
            shutil.move(folder, dated / slug)
            return report

    def _installed(self, slug: str, findings: list[Finding]) -> Skill:
        return {"slug": slug, "status": "installed", "path": str(self._folder / slug), "findings": findings}

    def _on_hold(self, slug: str, findings: list[Finding]) -> Skill:
        return {"slug": slug, "status": "held", "path": str(self._held / slug), "findings": findings}

    def _discard(self, skill: Path) -> None:
        """In one move, so that no agent finds half of it."""
        if os.path.lexists(skill):
            with tempfile.TemporaryDirectory(dir=self._quarantine, prefix=".old-") as scratch:
                shutil.move(skill, Path(scratch, "old"))

    def _quarantined(self) -> list[Skill]:
        # A report is written before the move, so one with an empty folder beside it may be unfinished.
        files = (file for file in sorted(self._quarantine.glob("*.json")) if any(file.with_suffix("").glob("*")))
        return [json.loads(file.read_text()) for file in files]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        for folder in (self._folder, self._held):
            folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._quarantine / ".lock") as lock:
            lock.acquire()
            yield


def _folders_in(folder: Path) -> list[str]:
    return sorted(entry.name for entry in folder.glob("*") if entry.is_dir() and entry.name != ".git")


def _passes(findings: list[Finding]) -> bool:
    return all(one["severity"] != "fail" for one in findings)


def _scan(skill: Path) -> Iterator[Finding]:
    """What cannot be read fails, since it cannot be vouched for."""
    pending = [root := skill.resolve()]
    while pending:
        path = pending.pop()
        name = os.fsencode(path.relative_to(root)).decode(errors="replace")
        try:
            if path.is_symlink():
                if not Path(os.path.realpath(path)).is_relative_to(root):
                    yield finding("link", "fail", name, "It is a link that leads out of the skill.")
            elif path.is_dir():
                pending += sorted((entry for entry in path.iterdir() if not _is_history(entry)), reverse=True)
            elif not path.is_file() or path.stat().st_size > LARGEST_FILE:
                yield finding("unreadable", "fail", name, f"It is not a plain file of up to {LARGEST_FILE // MB} MB.")
            else:
                yield from findings_in(name, path.read_bytes())
        except OSError as error:
            yield finding("unreadable", "fail", name, f"It cannot be read: {error.strerror}.")


def _is_history(entry: Path) -> bool:
    """A cloned skill's packs are large, and compressed beyond what a pattern can find."""
    return entry.name == "objects" and entry.parent.name == ".git"
