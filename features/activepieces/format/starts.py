"""From a flow's trigger to a pipeline's `triggers` and `inputs`. Any flow can also be started by hand."""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from ....engine.jsondata import Json, as_text
from .catalogue import short_name
from .tokens import expressions_in, secrets_in, tokens_in
from .tree import EMPTY, FlowStep, map_at

_MANUAL = {"type": "manual"}
_FIELD_TYPES = {"text_area": "multiline", "toggle": "boolean"}
_KEY_FIELDS = {"basic": "password", "header": "headerValue", "hmac": "hmacSecret"}
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_AUTH_FIELDS = re.compile(rf'"authFields"\s*+:\s*+\{{(?:{_STRING}|[^"{{}}]++)*+')
_CREDENTIAL = re.compile(rf'("(?:password|headerValue|hmacSecret|token)"\s*+:\s*+)({_STRING}|[0-9]++(?![.eE]))')


def compile_starts(trigger: FlowStep) -> dict[str, Json]:
    """Raises ValueError with the cause."""
    settings = map_at(trigger, "settings")
    piece, name, given = short_name(settings.get("pieceName")), settings.get("triggerName"), map_at(settings, "input")
    if trigger["type"] == EMPTY or piece in ("subflows", "manual-trigger"):
        return {"triggers": [_MANUAL]}
    if piece == "webhook":
        return {"triggers": [_MANUAL, _webhook(given)]}
    if piece == "schedule":
        return {"triggers": [_MANUAL, _schedule(str(name), given)]}
    if piece == "forms":
        form = {"type": "webhook", "auth": "none", "catch": {"gives": "form"}}
        return {"triggers": [_MANUAL, form], "inputs": _fields(str(name), given)}
    props = {key: value for key, value in given.items() if key != "auth"}
    if any(expressions_in(props)):
        raise ValueError("its settings hold `{{ }}`, which a piece's trigger cannot take")
    polled = {"type": "piece", "piece": settings["pieceName"], "version": settings["pieceVersion"], "trigger": name}
    connection = {"connection": connection_of(given)} if given.get("auth") else {}
    return {"triggers": [_MANUAL, {**polled, "props": props, **connection}]}


def connection_of(inputs: dict[str, Json]) -> str | None:
    """The connection that `auth` names. Raises ValueError if it holds anything else."""
    if not (auth := inputs.get("auth")):
        return None
    if (name := _sole_secret(auth)) is None:
        raise ValueError("its `auth` is not a connection, such as {{connections['slack']}}")
    return name


def _sole_secret(text: Json) -> str | None:
    found = secrets_in(text) if isinstance(text, str) else []
    is_whole = len(found) == 1 and [(one.start, one.end) for one in tokens_in(text.strip())] == [(0, len(text.strip()))]
    return found[0].name if is_whole and not found[0].path else None


def _webhook(given: dict[str, Json]) -> dict[str, Json]:
    auth, fields = given.get("authType") or "none", map_at(given, "authFields")
    if auth == "none":
        return {"type": "webhook", "auth": auth, "catch": {}}
    if str(auth) not in _KEY_FIELDS:
        raise ValueError(f"its authType is none of none, {', '.join(_KEY_FIELDS)}")
    if not (key := fields.get(_KEY_FIELDS[auth])):
        raise ValueError(f"its authFields lack {_KEY_FIELDS[auth]}")
    if auth == "hmac":
        catch = {
            "header": fields.get("hmacHeaderName") or "x-signature",
            "algorithm": fields.get("hmacAlgorithm") or "sha256",
            "encoding": fields.get("hmacEncoding") or "hex",
            "prefix": fields.get("hmacSignaturePrefix") or "",
        }
    else:
        ours, theirs = ("user", "username") if auth == "basic" else ("header", "headerName")
        if not fields.get(theirs):
            raise ValueError(f"its authFields lack {theirs}")
        catch = {ours: as_text(fields[theirs])}
    secret = _sole_secret(key)
    catch |= {} if secret else {"key": as_text(key)}
    if any(expressions_in(catch)):
        raise ValueError(f"of its authFields only {_KEY_FIELDS[auth]} may hold `{{{{ }}}}`, as one variable")
    return {"type": "webhook", "auth": auth, "catch": catch, **({"secret": secret} if secret else {})}


def _schedule(name: str, given: dict[str, Json]) -> dict[str, Json]:
    def whole(key: str) -> int:
        if not re.fullmatch(r"[0-9]{1,4}", text := as_text(given.get(key, 0)).strip().removesuffix(".0")):
            raise ValueError(f"its {key} is not a whole number")
        return int(text)

    if not isinstance(given.get("run_on_weekends"), bool | None):
        raise ValueError("its run_on_weekends is not true or false")
    days = "*" if given.get("run_on_weekends") else "1-5"
    crons = {
        "cron_expression": lambda: as_text(given.get("cronExpression", "")),
        "every_x_minutes": lambda: f"*/{whole('minutes')} * * * *",
        "every_hour": lambda: f"0 * * * {days}",
        "every_day": lambda: f"0 {whole('hour_of_the_day')} * * {days}",
        "every_week": lambda: f"0 {whole('hour_of_the_day')} * * {whole('day_of_the_week')}",
        "every_month": lambda: f"0 {whole('hour_of_the_day')} {whole('day_of_the_month')} * *",
    }
    if name not in crons:
        raise ValueError(f"the schedule piece has no trigger {name[:128]!r}")
    cron, zone = crons[name](), given.get("timezone") or "UTC"
    echo = {**given, "cron_expression": cron, "timezone": zone}
    return {"type": "schedule", "cron": cron, "timezone": zone, "input": echo}


def _fields(name: str, given: dict[str, Json]) -> list[dict[str, Json]]:
    if name == "chat_submission":
        return [{"key": "message", "type": "multiline", "required": True}, {"key": "sessionId"}]
    if name != "form_submission":
        raise ValueError(f"the forms piece has no trigger {name[:128]!r} here")
    return [
        {
            "key": _camel_case(label := as_text(field.get("displayName", ""))),
            "label": label,
            "type": _FIELD_TYPES.get(str(field.get("type")), "text"),
            "required": field.get("required") is True,
            **({"help": as_text(field["description"])} if field.get("description") else {}),
        }
        for field in map(map_at, given["inputs"] if isinstance(given.get("inputs"), list) else ())
    ]


def _camel_case(label: str) -> str:
    first, *others = label.lower().split() or [""]
    return first + "".join(word[0].upper() + word[1:] for word in others)


def with_credentials_as_variables(text: str, variable_for: Callable[[str], str]) -> str:
    """`variable_for` is given each credential, and names the variable that takes its place.

    They are found in the text, so that the rest of the file and its lines stay as they are, even in a broken draft.
    """

    def replaced(found: re.Match[str]) -> str:
        with suppress(ValueError):
            value = json.loads(found[2], parse_int=str)
            # Half of a surrogate pair does not encode, and is for validation to report.
            if value.strip() and "{{" not in value and value.encode():
                return found[1] + json.dumps(f"{{{{variables['{variable_for(value)}']}}}}", ensure_ascii=False)
        return found[0]

    return _AUTH_FIELDS.sub(lambda fields: _CREDENTIAL.sub(replaced, fields[0]), text)
