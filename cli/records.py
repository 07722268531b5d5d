"""What the commands for agents, teams and repositories share."""

from collections.abc import Callable, Sequence

from .output import Record, note, print_json, print_table, say


def list_records(
    kind: str, hint: str, headings: Sequence[str], row: Callable[[Record], Sequence[object]], as_json: bool
) -> None:
    from .connection import connect

    with connect() as api:
        records = list(api.items(f"/{kind}"))
    if as_json:
        print_json({"items": records})
    elif records:
        print_table(headings, map(row, records))
    else:
        note(f"There are none yet: `stepwell {kind} {hint}`.")


def put_record(kind: str, record_id: str, fields: Record, as_json: bool) -> None:
    from .client import route
    from .connection import connect

    with connect() as api:
        record = api.request("PUT", route(kind, record_id), json=fields)
    if as_json:
        print_json(record)
    else:
        say(f"{record_id}: saved")


def delete_record(kind: str, record_id: str, as_json: bool) -> None:
    from .client import route
    from .connection import connect

    with connect() as api:
        api.request("DELETE", route(kind, record_id))
    if as_json:
        print_json({"id": record_id})
    else:
        say(f"{record_id}: deleted")


def given(**fields: object) -> Record:
    """The options that were typed."""
    return {name: value for name, value in fields.items() if value is not None}
