"""Finds the places below one folder that a script is given, before it runs. All of it blocks."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ...engine.jsondata import Json

_WORD = re.compile(r"""[^\s=:;,|&<>()`'"\[\]{}\\\0]+""")
_VARIABLE = re.compile(r'\$\{(\w+)(?:\?\n*|\+"\$\{\w+\?\n*\}")?\}|\$(\w+)')
"""Also in the two forms that a placeholder is given."""
_OPTION = re.compile(r"^-\w(?=/)")
_LONGEST_PATH = 4096
_LARGEST_FILE = 64 * 1024
_MOST_OF_A_VALUE = 1_000
_MOST_FILES = 50


class Mentions:
    """Collects real paths in `found`. A link counts as what it leads to."""

    def __init__(self, top: Path, cwd: Path, run_dir: Path, variables: Mapping[str, str]) -> None:
        self._top, self._cwd, self._run_dir = (os.path.realpath(path) for path in (top, cwd, run_dir))
        # By this a path is found whole, also where the folder's own has a space in it.
        self._spelt_out = re.compile(f"(?:{re.escape(str(top))}|{re.escape(self._top)})((?:/{_WORD.pattern})?)")
        self._variables = {"HOME": os.environ.get("HOME", ""), "PWD": self._cwd, **variables}
        self._seen: set[str] = set()
        self._files_left = _MOST_FILES
        self.found: set[Path] = set()
        self.links: dict[Path, Path] = {}
        """Those outside the run's directory by which it was led there, each with where it leads."""
        self._in_path(str(cwd.absolute()))

    def in_code(self, text: str, values: Mapping[str, str] | None = None) -> None:
        """Any word of it counts. `values` are those of further variables."""
        known = {**self._variables, **(values or {})}

        def expanded(variable: re.Match[str]) -> str:
            value = known.get(variable[1] or variable[2], " ")
            return value if len(value) < _LONGEST_PATH and not re.search(r"\s", value.replace(self._top, "")) else " "

        self._in_words(_VARIABLE.sub(expanded, text).replace('"', "").replace("'", ""))

    def in_value(self, value: Json) -> None:
        """Only paths count. Prose or a log that mentions one, such as an agent's answer, takes a script nowhere."""
        for text in islice(_strings(value), _MOST_OF_A_VALUE):
            lines = [line.strip() for line in text[:_LARGEST_FILE].splitlines()[:_MOST_OF_A_VALUE]]
            if all(_is_path(line.replace(self._top, "/")) for line in lines):
                for line in lines:
                    self._in_path(line)
                    self._in_words(line)

    def _in_words(self, text: str) -> None:
        for rest in {found[1] for found in self._spelt_out.finditer(text)}:
            self._in_path(self._top + rest)
            if not os.path.lexists(self._top + rest) and "*" not in rest:
                # The last name may have a space in it, or be put together later.
                self._in_path(os.path.dirname(self._top + rest))  # noqa: PTH120
        for word in set(_WORD.findall(text)):
            self._in_path(_OPTION.sub("", word))

    def _in_path(self, word: str) -> None:
        if not word or word in self._seen or len(word) >= _LONGEST_PATH or "\0" in word:
            return
        self._seen.add(word)
        word = os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111
        # Most words are no paths, and this tells so in one call.
        if not word.startswith("/") and not os.path.lexists(f"{self._cwd}/{word.partition('/')[0]}"):
            return
        with suppress(OSError, ValueError, RuntimeError):
            real = os.path.realpath(word if word.startswith("/") else f"{self._cwd}/{word}")
            if real.startswith(f"{self._top}/") and "*" in real:
                pattern = os.path.join(*Path(real).relative_to(self._top).parts[:3])  # noqa: PTH118
                for name in glob.iglob(pattern, root_dir=self._top):  # noqa: PTH207
                    self._note(f"{self._top}/{name}")
            elif self._note(real):
                self._note_link(Path(self._cwd, word))
            elif real.startswith(f"{self._run_dir}/"):
                self._in_file(Path(real))

    def _note(self, real: str) -> bool:
        if is_below := real.startswith(f"{self._top}/"):
            self.found.add(Path(real))
        return is_below

    def _note_link(self, path: Path) -> None:
        link = next(one for one in (*reversed(path.parents), path) if one.resolve().is_relative_to(self._top))
        if link.is_symlink() and not link.parent.resolve().is_relative_to(self._run_dir):
            self.links[link] = link.resolve()

    def _in_file(self, file: Path) -> None:
        """One of the run's: a script that this one calls, or a path that an earlier step wrote down."""
        status = file.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE and self._files_left:
            self._files_left -= 1
            text = os.fsdecode(file.read_bytes())
            (self.in_code if text.startswith("#!") or file.suffix == ".sh" else self.in_value)(text)


def _is_path(line: str) -> bool:
    """Or several, or an option that holds one. A compiler's `/a/b.c:3: error` is none."""
    return not re.search(r"\s", line) or (line.startswith("/") and not re.search(r":\s", line))


def _strings(value: Json) -> Iterator[str]:
    pending: list[Iterable[Json]] = [[value]]
    while pending:
        for item in islice(pending.pop(), _MOST_OF_A_VALUE):
            if isinstance(item, str):
                yield item
            elif isinstance(item, dict | list):
                pending.append(item.values() if isinstance(item, dict) else item)
