"""`stepwell templates`"""

import typer

from ..arguments import AsJson, TemplateId
from ..calls import send
from ..listing import listed, listing_group, print_items
from ..output import Record, report


def register(app: typer.Typer) -> None:
    group = listing_group("List published pipelines, and switch them on or off.", list_templates)
    group.command()(enable)
    group.command()(disable)
    app.add_typer(group, name="templates")


def list_templates(as_json: AsJson = False) -> None:
    """List the published pipelines."""

    def row(template: Record) -> tuple[object, ...]:
        return template["id"], template["version"] or "draft", "yes" if template["enabled"] else "no", template["name"]

    print_items(listed("/templates"), as_json, ("ID", "VERSION", "ENABLED", "NAME"), row)


def enable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Let a pipeline start again."""
    _switch(template_id, True, as_json)


def disable(template_id: TemplateId, as_json: AsJson = False) -> None:
    """Refuse new runs of a pipeline. Open ones go on."""
    _switch(template_id, False, as_json)


def _switch(template_id: str, enabled: bool, as_json: bool) -> None:
    template = send("PATCH", "templates", template_id, body={"enabled": enabled})
    report(as_json, template, f"{template_id}: {'enabled' if enabled else 'disabled'}")
