"""For a command that makes one request. The HTTP client is loaded only then."""

from .output import Record, report


def fetch(*segments: str, **query: object) -> Record:
    from .client import route
    from .connection import connect

    with connect() as api:
        return api.get(route(*segments), **query)


def send(method: str, *segments: str, body: Record | None = None, needs_stack: str = "") -> Record:
    """`needs_stack` names what stays without effect until a stack runs."""
    from .client import route
    from .connection import connect, note_if_idle

    with connect() as api:
        answer = api.request(method, route(*segments), json=body)
        if needs_stack:
            note_if_idle(api, needs_stack)
    return answer


def given(**fields: object) -> Record:
    """The options that were typed."""
    return {name: value for name, value in fields.items() if value is not None}


def put_record(kind: str, record_id: str, fields: Record, as_json: bool) -> None:
    report(as_json, send("PUT", kind, record_id, body=fields), f"{record_id}: saved")


def delete_record(kind: str, record_id: str, as_json: bool) -> None:
    send("DELETE", kind, record_id)
    report(as_json, {"id": record_id}, f"{record_id}: deleted")
