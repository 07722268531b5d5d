"""A gate's `show`: what may be written there, and what an opening keeps of it."""

from collections.abc import Callable, Iterator
from typing import Literal, get_args

from typing_extensions import TypedDict

from .errors import Fault, Location, suggestion
from .jsondata import Json, as_text, type_name
from .templates.analysis import is_one_placeholder, is_template
from .values import Data, Value

Kind = Literal["text", "markdown", "table", "json", "diff", "artifact"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_KEYS = (*KINDS, "title", "columns")
_ONE_OF = f"{', '.join(KINDS[:-1])} or {KINDS[-1]}"
_EXAMPLE = '`- diff: "{{ change.diff }}"`'


class ShowEntry(TypedDict, total=False):
    """One of text, markdown, table (a list of maps), json, diff or artifact (a name or a glob), and maybe a title."""

    text: Json
    markdown: str
    table: list[dict[str, Json]]
    json: Json
    diff: str
    artifact: str
    title: str
    columns: list[str]


class Part(Data):
    kind: Kind
    value: Value
    """Masked. Of an artifact, {name, size, file}: its file is named by its content, so it never changes."""
    title: str | None = None


class Display(Data):
    prompt: Value
    """Masked, as a list in which the author's text and data take turns."""
    parts: list[Part] = []


def masked_pieces(pieces: list[str], mask: Callable[[str], str]) -> list[str]:
    """Of a prompt. Where a secret spans several, all of it counts as data."""
    masked, whole = list(map(mask, pieces)), mask("".join(pieces))
    return masked if "".join(masked) == whole else ["", whole]


def kind_of(entry: Json) -> Kind:
    return next(kind for kind in KINDS if kind in entry)


def content_of(entry: Json) -> Json:
    """Of an entry that has been checked."""
    kind = kind_of(entry)
    given = entry[kind]
    if kind != "table":
        return given if kind == "json" else "" if given is None else as_text(given)
    columns = entry.get("columns") or list({key: None for row in given for key in row})
    return {"columns": columns, "rows": [[row.get(column) for column in columns] for row in given]}


def show_faults(show: Json, *, is_rendered: bool = False) -> Iterator[Fault]:
    """Located under `with`."""

    def is_open(setting: Json) -> bool:
        return not is_rendered and isinstance(setting, str) and is_template(setting) and is_one_placeholder(setting)

    if show is None or is_open(show):
        return
    if not isinstance(show, list):
        yield Fault(("show",), f"`show` must be a list, and is {_a(show)}.", f"Write each entry as in {_EXAMPLE}.")
        return
    for index, entry in enumerate(show):
        for at, problem, remedy in () if is_open(entry) else _entry_problems(entry, is_open):
            yield Fault(("show", index, *at), f"entry {index + 1} of `show` {problem}.", remedy)


def _entry_problems(entry: Json, is_open: Callable[[Json], bool]) -> Iterator[tuple[Location, str, str]]:
    if not isinstance(entry, dict):
        yield (), f"is {_a(entry)}, and does not say how to show it", f"Put {_ONE_OF} before it, as in {_EXAMPLE}."
        return
    kinds = [key for key in entry if key in KINDS]
    if strange := [key for key in entry if key not in _KEYS]:
        remedy = suggestion(strange[0], _KEYS) or f"Write {_ONE_OF} as the key, as in {_EXAMPLE}, and maybe a `title`."
        yield (strange[0],), f"has no key {strange[0][:128]!r}", remedy
    elif not kinds:
        yield (), "has nothing to show", f"Add one of {_ONE_OF}."
    elif len(kinds) > 1:
        yield (kinds[1],), f"has both `{kinds[0]}` and `{kinds[1]}`", "Give each an entry of its own, with a dash."
    elif "columns" in entry and kinds != ["table"]:
        yield ("columns",), "has `columns`, which only a table takes", "Remove it."
    else:
        for key, given in entry.items():
            if not is_open(given) and (problem := _value_problem(key, given, is_open)):
                yield (key,), *problem
        rows, columns = entry.get("table"), entry.get("columns")
        if rows and columns and _all_are(dict, rows) and _all_are(str, columns):
            keys = {key: None for row in rows for key in row}
            for column in (one for one in columns if one not in keys and not is_open(one)):
                remedy = suggestion(column, keys) or f"The rows have: {', '.join(list(keys)[:20])}."
                yield ("columns",), f"names the column {column[:128]!r}, which no row has", remedy


def _value_problem(key: str, given: Json, is_open: Callable[[Json], bool]) -> tuple[str, str] | None:
    if key == "table":
        remedy = 'Give a list of maps, as in "{{ rows }}", or show it with `json`.'
        if not isinstance(given, list):
            return f"has {_a(given)} as its table", remedy
        for number, row in enumerate(given, 1):
            if not (isinstance(row, dict) or is_open(row)):
                return f"has {_a(row)} as row {number} of its table", remedy
    elif key == "columns" and not _all_are(str, given):
        return "has `columns` that are not a list of names", "Write them as in [name, amount]."
    elif key == "artifact" and not (given and isinstance(given, str)):
        return "names no artifact", "Give a name or a glob of files that an earlier step keeps in `artifacts`."
    elif key in ("markdown", "diff", "title") and isinstance(given, dict | list):
        remedy = 'Give text, with a placeholder in quotes: "{{ name }}". A list or a map is shown with `json`.'
        return f"has {_a(given)} as its {key}", remedy
    return None


def _all_are(kind: type, items: Json) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


def _a(data: Json) -> str:
    return name if (name := type_name(data)) in ("text", "null") else f"a {name}"
