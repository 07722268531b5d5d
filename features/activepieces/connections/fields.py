"""From what a person has filled in to the value that is stored."""

from pydantic import Field

from ....engine import jsondata
from ....engine.definition import Key, Spec
from ....engine.errors import Refused, suggestion
from ....engine.jsondata import Json, as_text
from ....engine.secret_names import shown_name
from ..browsing.summary import PieceProp, sign_in_of
from ..node.pieces import Piece

_LONGEST = 100_000
_TEXTS = ("SHORT_TEXT", "LONG_TEXT", "SECRET_TEXT")
_SWITCHES = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
_KINDS = ("OAUTH2", "CUSTOM_AUTH", "BASIC_AUTH", "SECRET_TEXT")


class NewConnection(Spec):
    piece: Key
    version: Key | None = Field(default=None, description="The one that signs in and tests. By default the newest.")
    name: Key | None = Field(default=None, description="By default the piece's.")
    type: Key | None = Field(default=None, description="Such as OAUTH2. By default the one that `fields` fit.")
    fields: dict[str, Json] = Field(default={}, repr=False)
    replace: bool = Field(default=False, description="Whether a secret of that name may be replaced.")
    from_secret: bool = Field(default=False, description="Makes the secret of that name this piece's, as it is.")
    keep_if_failing: bool = Field(default=False, description="Stores it even if the piece's test fails.")
    scopes: list[str] | None = Field(default=None, max_length=500, description="In place of the piece's.")
    redirect_uri: str | None = Field(default=None, max_length=2000, description="By default /connections/callback.")
    pkce: bool = Field(default=True, description="False only for a service that refuses PKCE.")
    client_credentials: bool = Field(default=False, description="For a piece that offers this grant besides consent.")


def chosen_sign_in(piece: Piece, given: NewConnection) -> dict[str, Json]:
    accepted = {auth["type"]: auth for auth in piece.description["auth"]}
    if not accepted:
        raise Refused(f"{piece} takes no connection.")
    if not (offered := {kind: auth for kind, auth in accepted.items() if kind in _KINDS}):
        raise Refused(f"{piece} signs in with {' or '.join(accepted)}, which Stepwell does not support.")
    if given.type:
        if given.type.upper() not in offered:
            raise Refused(f"{piece} signs in with {' or '.join(offered)}, and not with {given.type}.")
        return dict(offered[given.type.upper()])
    return dict(
        max(offered.values(), key=lambda auth: sum(p["name"] in given.fields for p in sign_in_of(auth)["props"]))
    )


def checked_fields(auth: dict[str, Json], given: dict[str, Json]) -> dict[str, Json]:
    """In their declared types, with defaults. No message repeats a value."""
    if len(jsondata.encode(given)) > _LONGEST:
        raise Refused(f"A connection's fields may have {_LONGEST:,} bytes in all.")
    props = {prop["name"]: prop for prop in sign_in_of(auth)["props"]}
    known = f"There are {', '.join(props)}."
    faults = [
        f"There is no field `{shown_name(name)}`. {suggestion(name[:128], props) or known}"
        for name in given
        if name not in props
    ]
    values: dict[str, Json] = {}
    for name, prop in props.items():
        value = _trimmed(given.get(name))
        if (value := prop["default"] if value in (None, "") else value) not in (None, ""):
            try:
                values[name] = _converted(prop, value)
            except ValueError as error:
                faults.append(f"`{name}` must be {error}.")
        elif prop["required"]:
            faults.append(f"`{name}` ({prop['label']}) is needed.")
    if faults:
        raise Refused(" ".join(faults))
    return values


def _trimmed(value: Json) -> Json:
    """A line is often copied with its newline, which is no part of it. A PEM key needs its last one."""
    if not isinstance(value, str):
        return value
    line = value.strip("\ufeff\r\n")
    return value if "\n" in line else line if line.strip() else ""


def _converted(prop: PieceProp, value: Json) -> Json:
    kind = prop["type"]
    if kind in _TEXTS:
        return as_text(value)
    if kind == "CHECKBOX":
        if (switch := _SWITCHES.get(as_text(value).strip().lower())) is None:
            raise ValueError("true or false")
        return switch
    if kind == "STATIC_DROPDOWN":
        for spellings in (list(map(as_text, prop["options"])), prop["labels"]):
            if as_text(value) in spellings:
                return prop["options"][spellings.index(as_text(value))]
        raise ValueError(f"one of {', '.join(map(as_text, prop['options']))}")
    try:
        parsed = jsondata.parse(value) if isinstance(value, str) else value
    except ValueError:
        parsed = value
    if kind == "NUMBER" and isinstance(parsed, str | bool | list | dict | None):
        raise ValueError("a number")
    if kind == "STATIC_MULTI_SELECT_DROPDOWN" and not isinstance(parsed, list):
        raise ValueError('a list, as in ["a", "b"]')
    return parsed


def stored_text(kind: str, fields: dict[str, Json]) -> str:
    """A lone key is stored as it is, so that `{{ secrets.NAME }}` gives it too."""
    if kind == "SECRET_TEXT" and not fields["secret_text"].lstrip().startswith("{"):
        return str(fields["secret_text"])
    held = {"props": fields} if kind == "CUSTOM_AUTH" else {"password": ""} | fields if kind == "BASIC_AUTH" else fields
    return jsondata.encode({"type": kind, **held}).decode()
