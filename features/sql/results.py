"""Where a query's rows go: into the output, into a CSV file, or nowhere."""

import csv
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...bodies.run_files import open_folder
from ...engine.csv_text import cell
from ...engine.errors import StepError
from ...engine.jsondata import Json, encode
from ...engine.limits import MB, VALUE_BYTES


class Dropped:
    columns: Sequence[str] = ()

    def begin(self, columns: Sequence[str]) -> None:
        """A name that comes again gets a number, as after a join: id, id_2."""
        taken, numbers, self.columns = set(columns), dict[str, int](), []
        for name in columns:
            unique = name
            while name in numbers and unique in taken:
                numbers[name] += 1
                unique = f"{name}_{numbers[name]}"
            numbers.setdefault(name, 1)
            taken.add(unique)
            self.columns.append(unique)

    def add(self, rows: Sequence[Sequence[Json]]) -> None:
        pass


class Listed(Dropped):
    def __init__(self) -> None:
        self._rows: list[dict[str, Json]] = []
        self._size = 2

    def add(self, rows: Sequence[Sequence[Json]]) -> None:
        maps = [dict(zip(self.columns, row, strict=True)) for row in rows]
        self._size += len(encode(maps)) - 1
        if self._size > VALUE_BYTES:
            limit = f"the limit of {VALUE_BYTES // MB} MB for one value"
            raise StepError(f"the rows are larger than {limit}. Write them to a file with `saveTo`", retry=False)
        self._rows += maps

    def finish(self) -> None:
        pass

    def output(self) -> Json:
        return self._rows


class Saved(Dropped):
    """The file gets its name only once it is whole, and once the transaction has been committed."""

    def __init__(self, name: str, path: Path, held: ExitStack) -> None:
        """`path` has been checked, and has no link in it."""
        self._name, self._path, self._count = name, path, 0
        self._draft, self._is_whole = f".{secrets.token_hex(8)}.csv", False
        with self._explained():
            if path.is_dir() or name.endswith("/"):
                raise StepError(f"`saveTo` names a folder, {name}. Add the file's name", retry=False)
            self._folder = open_folder(path.parent, create=True)
            held.callback(os.close, self._folder)
            draft = os.open(self._draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=self._folder)
            self._file = os.fdopen(draft, "w", encoding="utf-8", newline="")
            held.callback(self._clean_up)
        self._writer = csv.writer(self._file)

    def begin(self, columns: Sequence[str]) -> None:
        if not columns:
            raise StepError("the query's last statement gives no rows for `saveTo`", retry=False)
        super().begin(columns)
        with self._explained():
            self._writer.writerow(map(cell, self.columns))

    def add(self, rows: Sequence[Sequence[Json]]) -> None:
        with self._explained():
            self._writer.writerows(map(cell, row) for row in rows)
        self._count += len(rows)

    def finish(self) -> None:
        """Before the commit, since after a DELETE these may be the only copy."""
        with self._explained():
            self._file.flush()
            os.fsync(self._file)

    def output(self) -> Json:
        with self._explained():
            os.replace(self._draft, self._path.name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        return {"path": self._name, "rows": self._count, "columns": self.columns}

    def keep_draft(self) -> Path:
        self._is_whole = True
        return Path(self._name).with_name(self._draft)

    def _clean_up(self) -> None:
        with suppress(OSError):
            self._file.close()
        if not self._is_whole:
            with suppress(OSError):
                os.unlink(self._draft, dir_fd=self._folder)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StepError(f"could not write {self._name}: {error.strerror}") from error
