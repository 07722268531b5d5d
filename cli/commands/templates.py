"""`stepwell templates`"""

from typing import Annotated

import typer

from ..arguments import AsJson
from ..output import note, print_json, print_table, say

TemplateId = Annotated[str, typer.Argument(metavar="ID", help="A published pipeline's id.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List published pipelines, and switch them on or off.")
    group.callback(invoke_without_command=True)(_list_by_default)
    group.command("list")(list_templates)
    group.command()(enable)
    group.command()(disable)
    app.add_typer(group, name="templates")


def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_templates(as_json)


def list_templates(as_json: AsJson = False) -> None:
    """List the published pipelines."""
    from ..connection import connect

    with connect() as api:
        templates = list(api.items("/templates"))
    if as_json:
        print_json({"items": templates})
    elif not templates:
        note("Nothing is published yet: `stepwell publish FILE`.")
    else:
        print_table(
            ("ID", "VERSION", "ENABLED", "NAME"),
            ((t["id"], t["version"] or "draft", "yes" if t["enabled"] else "no", t["name"] or "") for t in templates),
        )


def enable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Let a pipeline start again."""
    _switch(template_id, True, as_json)


def disable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Refuse new runs of a pipeline. Open ones go on."""
    _switch(template_id, False, as_json)


def _switch(template_id: str, enabled: bool, as_json: bool) -> None:
    from ..client import route
    from ..connection import connect

    with connect() as api:
        template = api.request("PATCH", route("templates", template_id), json={"enabled": enabled})
    if as_json:
        print_json(template)
    else:
        say(f"{template_id}: {'enabled' if enabled else 'disabled'}")
