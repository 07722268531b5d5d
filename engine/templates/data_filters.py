"""Filters that merge maps, and that read and write CSV and XML."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from xml.parsers.expat import ExpatError

from ..csv_text import cell
from ..errors import TemplateError
from ..jsondata import Json, as_text, check_size, type_name
from ..limits import VALUE_BYTES
from .filters import Function, plain, present
from .memory import ITEM_BYTES, need

_OTHER_DELIMITERS = (";", "\t")
# The limit is the process's, and by default a cell may have only 128 KB.
csv.field_size_limit(VALUE_BYTES)


def _merge(value: Any, *others: Any, deep: bool = False) -> dict[str, Json]:
    merged: dict[str, Json] = {}
    first = plain(value)
    for one in (*(first if isinstance(first, list) else [first]), *map(plain, others)):
        if not isinstance(one, dict):
            raise TemplateError(f"only maps can be merged, and one is {type_name(one)}")
        _lay_over(merged, one, deep)
    return merged


def _lay_over(under: dict[str, Json], over: dict[str, Json], deep: bool) -> None:
    """Both are copies."""
    for key, value in over.items():
        if deep and isinstance(value, dict) and isinstance(under.get(key), dict):
            _lay_over(under[key], value, deep)
        else:
            under[key] = value


def _to_csv(value: Any, columns: Any = None, delimiter: str = ",", header: bool = True, raw: bool = False) -> str:
    rows, names = plain(value), plain(columns)
    if not isinstance(rows, list) or len(kinds := {type(row) for row in rows}) > 1 or kinds - {dict, list}:
        raise TemplateError("tocsv takes a list of maps, or a list of lists")
    if names is None:
        names = list({key: None for row in rows for key in row}) if dict in kinds else []
    elif not isinstance(names, list):
        raise TemplateError("`columns` must be a list of names")
    elif dict in kinds and (absent := [name for name in names if not any(name in row for row in rows)]):
        raise TemplateError(f"no row has the column '{absent[0]}'")
    text, spelt = io.StringIO(), (lambda one: "" if one is None else as_text(one)) if raw else cell
    writer = csv.writer(text, delimiter=delimiter)
    if header and names:
        writer.writerow(map(spelt, names))
    for row in rows:
        writer.writerow(map(spelt, map(row.get, names) if isinstance(row, dict) else row))
        check_size(text.tell())
    return text.getvalue()


def _document(value: Any, filter_name: str) -> str:
    if not isinstance(present(value), str):
        raise TemplateError(f"{filter_name} takes text, and is given {type_name(plain(value))}")
    return str(value).removeprefix("\ufeff")


def _from_csv(value: Any, delimiter: str | None = None, header: bool = True, empty: Any = "") -> list[Json]:
    text = _document(value, "fromcsv")
    if text[:4].lower() == "sep=" and text[5:6] in ("\r", "\n"):
        # Excel's own way to say it.
        delimiter, text = delimiter or text[4], text[5:]
    need(2 * ITEM_BYTES * (text.count(delimiter or ",") + 4 * max(text.count("\n"), text.count("\r"))))
    rows, empty = _rows(text, delimiter), plain(empty)
    if not header:
        return [[value or empty for value in row] for _, row in rows]
    names = [name.strip() for name in next(rows, (0, []))[1]]
    # A spreadsheet saves the empty columns and rows that were ever touched.
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TemplateError(f"the CSV has two columns named '{twice[0]}'. Read it with header=false")
    records = []
    for line, row in rows:
        if not any(row) and len(names) > 1:
            continue
        if len(row) != len(names):
            raise TemplateError(f"line {line} of the CSV has {len(row)} cells, and its header {len(names)}")
        if "" in names and any(value and not name for name, value in zip(names, row, strict=True)):
            raise TemplateError(f"line {line} of the CSV has a value in a column with no name")
        records.append({name: value or empty for name, value in zip(names, row, strict=True) if name})
    return records


def _rows(text: str, delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    first = text.lstrip().partition("\n")[0]
    if (
        delimiter is None
        and (other := max(_OTHER_DELIMITERS, key=first.count))
        and first.count(other) > first.count(",")
    ):
        raise TemplateError(f"the CSV seems to have {other!r} between its cells. Say fromcsv(delimiter={other!r})")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter or ",", strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader if row)
    except csv.Error as error:
        raise TemplateError(f"line {reader.line_num} of the CSV cannot be read: {error}") from None


def _from_xml(value: Any, lists: Any = ()) -> Mapping[str, Json]:
    import xmltodict

    text, names = _document(value, "fromxml").lstrip(), plain(lists)
    need(4 * ITEM_BYTES * (text.count("<") + text.count("=")))
    try:
        return xmltodict.parse(text, force_list=[names] if isinstance(names, str) else names)
    except (ExpatError, ValueError) as error:
        raise TemplateError(f"the text cannot be read as XML: {error}") from None


DATA_FILTERS: dict[str, Function] = {"merge": _merge, "tocsv": _to_csv, "fromcsv": _from_csv, "fromxml": _from_xml}
