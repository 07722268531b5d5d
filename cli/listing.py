"""Commands that list things, and groups of commands that list when no other is named."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .output import Record, note, print_json, print_table

Most = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="At most this many.")]
Row = Callable[[Record], Sequence[object]]

_LARGEST_PAGE = 1000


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


def listed(path: str, most: int | None = None, **query: object) -> list[Record]:
    from .connection import connect

    with connect() as api:
        return list(islice(api.items(path, limit=most and min(most, _LARGEST_PAGE), **query), most))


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
