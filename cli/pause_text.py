"""A pause, in words."""

from .output import Record, one_line


def paused_thing(template_id: str | None) -> str:
    return f"the pipeline '{template_id}'" if template_id else "the workspace"


def resume_command(template_id: str | None) -> str:
    return f"stepwell resume {template_id or ''}".rstrip()


def describe_pause(pause: Record) -> str:
    template_id, why = pause["templateId"], f" ({one_line(pause['reason'], 500)})" if pause["reason"] else ""
    return (
        f"{pause['pausedBy']} has paused {paused_thing(template_id)}{why}. `{resume_command(template_id)}` ends that."
    )
