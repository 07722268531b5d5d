"""Who did what."""

from typing_extensions import TypedDict

from ...control.times import iso
from ...engine.jsondata import Json
from ...engine.secret_names import without_keys
from ...store import access
from ...store.tables.access import StoredAuditEntry
from ..routing import Admin, Limit, NumberCursor, Page, TheServices, page_of, workspace_router

router = workspace_router("access")


class AuditEntry(TypedDict):
    at: str
    actor: str
    action: str
    subject: str
    details: dict[str, Json]


@router.get("/audit")
async def list_audit(
    services: TheServices,
    caller: Admin,
    actor: str = "",
    action: str = "",
    subject: str = "",
    limit: Limit = 100,
    cursor: NumberCursor = None,
) -> Page[AuditEntry]:
    """Newest first. `subject` is a path such as `templates/tidy`, and takes in everything under it."""
    filters = {name: value for name, value in (("actor", actor), ("action", action)) if value}
    rows = await services.database.read(
        access.audit_entries, caller.workspace, filters, subject.strip("/"), cursor, limit + 1
    )

    def view(row: StoredAuditEntry) -> AuditEntry:
        about = without_keys(row.subject) if row.subject.startswith("secrets/") else row.subject
        return AuditEntry(at=iso(row.at), actor=row.actor, action=row.action, subject=about, details=row.details)

    return page_of(rows, limit, view, lambda row: row.id)
