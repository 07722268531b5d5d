"""What of a request goes into the audit log: its route, its path, and only such fields as cannot be private."""

from fastapi import Request

from ..control.access.audit import Intent
from ..engine.jsondata import Json

# Besides these, only true and false are kept. Anything else may be a secret, or somebody's data.
_FIELDS = frozenset({"budgetUsd", "decision", "digest", "event", "from", "model", "name", "role", "status", "version"})
_LONGEST_FIELD = 200
_LONGEST_SUBJECT = 500


def intent_of(request: Request, action: str) -> Intent:
    subject = request.scope["path"].partition(f"/api/workspaces/{request.path_params['workspace']}/")[2]
    return Intent(request.state.caller, action, subject[:_LONGEST_SUBJECT], lambda: _details(request))


def _details(request: Request) -> dict[str, Json]:
    """Asked for once the route has checked the body, so these are fields that it knows."""
    body = getattr(request.state, "json", None)
    return {
        name: value[:_LONGEST_FIELD] if isinstance(value, str) else value
        for name, value in (body.items() if isinstance(body, dict) else ())
        if isinstance(value, bool) or (name in _FIELDS and isinstance(value, str | int | float))
    }
