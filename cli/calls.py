"""What commands share: a connection, one request, or a list."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from .client import Api, route
from .output import Record, note, print_json, print_table, report

if TYPE_CHECKING:
    from .connection import Need

Most = Annotated[
    int | None,
    typer.Option("--limit", "-n", min=1, metavar="N", help="At most this many. Without it, --json gives all."),
]
Row = Callable[[Record], Sequence[object]]

_LARGEST_PAGE = 1000


def connect(need: "Need" = "store") -> AbstractContextManager[Api]:
    """Loads the settings, the locks and the HTTP client, which `--help` and `validate` do without."""
    from . import connection

    return connection.connect(need)


def fetch(*segments: str, **query: object) -> Record:

    with connect() as api:
        return api.get(route(*segments), **query)


def send(method: str, *segments: str, body: Record | None = None, needs_stack: str = "") -> Record:
    """`needs_stack` names what stays without effect until a stack runs."""
    with connect() as api:
        answer = api.request(method, route(*segments), json=body)
        if needs_stack:
            api.note_if_idle(needs_stack)
    return answer


def given(**fields: object) -> Record:
    """The options that were typed."""
    return {name: value for name, value in fields.items() if value is not None}


def put_record(kind: str, record_id: str, fields: Record, as_json: bool) -> None:
    report(as_json, send("PUT", kind, record_id, body=fields), f"{record_id}: saved")


def delete_record(kind: str, record_id: str, as_json: bool) -> None:
    send("DELETE", kind, record_id)
    report(as_json, {"id": record_id}, f"{record_id}: deleted")


class _FirstByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_none = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        # Completion parses a line that is unfinished, and must still offer the other commands.
        if names_none and not ctx.resilient_parsing:
            args = [next(iter(self.commands)), *args]
        return super().parse_args(ctx, args)


def listing_group(help: str, list_all: Callable[..., None], name: str = "list") -> typer.Typer:
    """`stepwell runs --limit 5` is `stepwell runs list --limit 5`."""
    group = typer.Typer(help=help, cls=_FirstByDefault, invoke_without_command=True)
    group.command(name)(list_all)
    return group


def listed(path: str, **query: object) -> list[Record]:
    """All of them."""
    with connect() as api:
        return list(api.items(path, **query))


def print_newest(
    path: str,
    query: Record,
    most: int | None,
    as_json: bool,
    headings: Sequence[str],
    row: Row,
    if_none: str,
    *,
    in_table: int = 50,
) -> None:
    """For a list that grows without end. With no `most`, a table has the newest few, and a script gets them all."""
    most = most or (None if as_json else in_table)
    with connect() as api:
        items = api.items(path, limit=min(most + 1, _LARGEST_PAGE) if most else _LARGEST_PAGE, **query)
        found = list(islice(items, most and min(most, sys.maxsize)))
        more = next(items, None) is not None
    if as_json:
        print_json({"items": found, "more": more})
    else:
        print_items(found, as_json, headings, row, if_none)
    if more:
        note(f"Only the newest {most:,} are listed. Raise --limit for more; --json with no --limit gives all.")


def print_items(
    items: Iterable[Record], as_json: bool, headings: Sequence[str], row: Row, if_none: str = "There are none."
) -> None:
    found = list(items)
    if as_json:
        print_json({"items": found})
    elif found:
        print_table(headings, map(row, found))
    else:
        note(if_none)
