"""Commands that list things, and groups of commands that list when no other is named."""

from collections.abc import Callable, Iterable, Sequence

import typer

from .arguments import AsJson
from .output import Record, note, print_json, print_table


def listing_group(help: str, list_all: Callable[[bool], None]) -> typer.Typer:
    group = typer.Typer(help=help)

    @group.callback(invoke_without_command=True)
    def list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
        if context.invoked_subcommand is None:
            list_all(as_json)

    group.command("list")(list_all)
    return group


def print_items(
    items: Iterable[Record],
    as_json: bool,
    headings: Sequence[str],
    row: Callable[[Record], Sequence[object]],
    if_none: str = "There are none.",
) -> None:
    found = list(items)
    if as_json:
        print_json({"items": found})
    elif found:
        print_table(headings, map(row, found))
    else:
        note(if_none)
