"""`stepwell pieces`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...cli.calls import AsJson
from ...cli.output import Record, note, one_line, report
from ...engine.errors import Refused, StepError
from ...engine.jsondata import as_text

if TYPE_CHECKING:
    from .node.pieces import Piece

Name = Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="Such as slack, or a package's whole name.")]

_WIDTH = 100


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Look into Activepieces pieces from npm.", no_args_is_help=True)
    group.command()(show)
    app.add_typer(group, name="pieces")


def show(name: Name, as_json: AsJson = False) -> None:
    """List a piece's actions, triggers and settings. Needs no server."""
    import asyncio

    try:
        summary = _summary(asyncio.run(_load(name)))
    except ValueError as error:
        raise Refused(str(error)) from None
    except StepError as error:
        raise error if error.retry else Refused(str(error)) from None
    report(as_json, summary, "\n".join(_lines(summary)))


async def _load(name: str) -> "Piece":
    from ...activities.processes.npm import newest_version
    from .catalogue import package_of
    from .node.pieces import load_piece

    rest, _, version = name[1:].partition("@")
    package = package_of(name[:1] + rest)
    if version in ("", "latest"):
        version = await newest_version(package)
    return await load_piece("", package, version, lambda _, text: note(text, end=""), None)


def _summary(piece: "Piece") -> Record:
    about = piece.description
    return {
        "piece": piece.name,
        "version": piece.version,
        "displayName": about.get("displayName"),
        "connection": [{"type": auth["type"], "props": _props(auth)} for auth in about["auth"]],
        "actions": [_member(action) for action in about["actions"].values()],
        "triggers": [_member(trigger) | {"type": trigger.get("type")} for trigger in about["triggers"].values()],
    }


def _member(declared: Record) -> Record:
    return {key: declared.get(key) for key in ("name", "displayName", "description")} | {"props": _props(declared)}


def _props(declared: Record) -> list[Record]:
    from .node.pieces import settings_of

    return [
        {
            "name": name,
            "type": prop["type"],
            "required": bool(prop.get("required")),
            "default": prop.get("defaultValue"),
            "options": [option.get("value") for option in (prop.get("options") or {}).get("options") or ()],
            "description": prop.get("description") or prop.get("displayName"),
        }
        for name, prop in settings_of(declared).items()
    ]


def _lines(summary: Record) -> Iterator[str]:
    yield f"{summary['displayName']}: {summary['piece']}, version {summary['version']}"
    for auth in summary["connection"]:
        yield f"\nconnection {auth['type']}"
        yield from map(_prop_line, auth["props"])
    for kind in ("action", "trigger"):
        for member in summary[f"{kind}s"]:
            how = f" ({member['type'].lower()})" if member.get("type") else ""
            yield f"\n{kind} {member['name']}{how}: {one_line(member['description'] or '', _WIDTH)}"
            yield from map(_prop_line, member["props"])


def _prop_line(prop: Record) -> str:
    facts = [prop["type"].lower()]
    facts += ["required"] if prop["required"] and prop["default"] is None else []
    facts += [f"default {as_text(prop['default'])}"] if prop["default"] is not None else []
    facts += [f"one of {' | '.join(map(as_text, prop['options']))}"] if prop["options"] else []
    return f"  {prop['name']} ({one_line(', '.join(facts), _WIDTH)}): {one_line(prop['description'] or '', _WIDTH)}"
