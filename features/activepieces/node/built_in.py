"""What the built-in http piece declares, in the form that a piece from npm gives."""

from ....engine.jsondata import Json

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
_FAILURE_MODES = ("continue_none", "retry_none", "retry_all", "continue_all", "retry_5xx", "continue_4xx")


def _prop(kind: str, label: str, description: str = "", *, required: bool = False) -> dict[str, Json]:
    return {"type": kind, "displayName": label, "description": description, "required": required}


def _choice(label: str, values: tuple[str, ...], description: str = "", *, required: bool = False) -> dict[str, Json]:
    options = [{"label": value, "value": value} for value in values]
    return _prop("STATIC_DROPDOWN", label, description, required=required) | {"options": {"options": options}}


_SEND_REQUEST = {
    "name": "send_request",
    "displayName": "Send HTTP request",
    "description": "Sends a request, and gives {status, headers, body}.",
    "props": {
        "method": _choice("Method", METHODS, required=True),
        "url": _prop("SHORT_TEXT", "URL", required=True),
        "headers": _prop("OBJECT", "Headers"),
        "queryParams": _prop("OBJECT", "Query"),
        "authType": _choice("Authentication", ("NONE", "BASIC", "BEARER_TOKEN")),
        "authFields": _prop("OBJECT", "Credentials", "{username, password} for BASIC, {token} for BEARER_TOKEN."),
        "body_type": _choice("Kind of body", ("none", "json", "raw", "form_data")),
        "body": _prop("OBJECT", "Body", "{data: ...}. Before version 0.5.0, the data itself."),
        "response_is_binary": _prop("CHECKBOX", "Binary response", "Gives the body as base64."),
        "timeout": _prop("NUMBER", "Timeout", "In seconds."),
        "followRedirects": _prop("CHECKBOX", "Follow redirects", "True unless it is set."),
        "failureMode": _choice("On an error status", _FAILURE_MODES),
        "failsafe": _prop("CHECKBOX", "Never fail", "The same as the failureMode continue_all."),
        "use_proxy": _prop("CHECKBOX", "Use a proxy", "If true, the piece from npm is used instead."),
        "proxy_settings": _prop("OBJECT", "Proxy"),
    },
}

HTTP: dict[str, Json] = {
    "displayName": "HTTP",
    "description": "Built into Stepwell, so nothing is installed for it.",
    "auth": [],
    "typedAuth": True,
    "actions": {"send_request": _SEND_REQUEST},
    "triggers": {},
}
