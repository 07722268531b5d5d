"""JavaScript's view of JSON values and of an action's inputs, and a confined engine for what Python cannot imitate."""

import json
import math
import re
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import NoReturn

from ....engine.errors import StepError
from ....engine.jsondata import Json, encode, parse, type_name
from ....engine.limits import MB

SECONDS = 5
MEMORY_BYTES = 256 * MB
"""On top of the values that an expression names."""

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_DECIMAL = re.compile(r"[+-]?(?:Infinity|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)")
_OTHER_BASE = re.compile(r"0(?:[xX][0-9a-fA-F]{1,250}|[oO][0-7]{1,330}|[bB][01]{1,1000})")
_PLAIN_DATE = re.compile(r"(\d{4})[-/]?(\d\d?)?[-/]?(\d\d?)?[Tt\s]*(\d\d?)?:?(\d\d?)?:?(\d\d?)?[.:]?(\d+)?", re.ASCII)
_ZONE = re.compile(r"\dZ|\b(?:Z|GMT|UTC?|[ECMP][SD]T)\b|:\d\d(?:\.\d+)?\s*[+-]\d\d", re.IGNORECASE)

# The source is evaluated at the top level, so it sees the values as globals and nothing of this function.
_RUN = """(source, values) => {
  const stringify = JSON.stringify
  for (const [name, value] of Object.entries(JSON.parse(values))) globalThis[name] = value
  globalThis.flattenNestedKeys = function flatten(value, keys) {
    if (Array.isArray(value)) return value.flatMap((item) => flatten(item, keys))
    if (value === null || typeof value !== 'object') return keys.length ? [] : [value]
    return keys.length && Object.hasOwn(value, keys[0]) ? flatten(value[keys[0]], keys.slice(1)) : []
  }
  const whole = (key, value) => (typeof value === 'string' ? value.toWellFormed() : value)
  return stringify((0, eval)(`(${source}\\n)`), whole) ?? 'null'
}"""
_ESCAPED = "~.[]\"'"


class Thrown(StepError):
    """The script does not parse, or threw."""


def evaluate(source: str, values: Mapping[str, Json]) -> Json:
    """One expression, in an engine of its own with no I/O. Blocks. Past a limit it raises StepError, not Thrown."""
    import quickjs  # type: ignore[import-untyped]

    given = encode(values).decode()
    engine = quickjs.Context()
    engine.set_memory_limit(MEMORY_BYTES + 20 * len(given))
    engine.set_time_limit(SECONDS + len(given) / MB)
    try:
        return parse(engine.eval(_RUN)(source, given))
    except ValueError as error:
        raise StepError(f"the result of the JavaScript cannot be kept: {error}") from None
    except quickjs.JSException as error:
        cause = str(error).partition("\n")[0]
    if cause == "InternalError: interrupted":
        raise StepError(f"the JavaScript ran for longer than the limit of {SECONDS} s")
    # With no memory left for an error, the engine throws null.
    if cause in ("InternalError: out of memory", "InternalError: string too long", "null") or "Failed" in cause[:7]:
        raise StepError(f"the JavaScript needs more than the limit of {MEMORY_BYTES // MB} MB")
    raise Thrown(cause)


def text_of(value: Json) -> str:
    """A string as it is, and anything else as `JSON.stringify` gives it."""
    return value if isinstance(value, str) else stringify(value)


def stringify(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{stringify(key)}:{stringify(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(stringify, value)) + "]"
    return _float_text(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def parsed_if_json(value: Json) -> Json:
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _float_text(number: float) -> str:
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number + 0.0)), "f").removesuffix(".0")
    digits, _, exponent = repr(number).partition("e")
    return f"{digits}e{int(exponent):+}"


def number_of(value: Json) -> float:
    """`Number(value)`."""
    if isinstance(value, list):
        return number_of(value[0]) if len(value) == 1 and not isinstance(value[0], bool) else math.nan if value else 0
    if value is None or isinstance(value, bool):
        return float(bool(value))
    text = "" if isinstance(value, dict) else str(value).strip().strip("\ufeff") or "0"
    return float(text) if _DECIMAL.fullmatch(text) else float(int(text, 0)) if _OTHER_BASE.fullmatch(text) else math.nan


def as_json(number: float) -> float | None:
    """A number as it comes out of `JSON.stringify`."""
    return (
        None if not math.isfinite(number) else int(number) if number == int(number) and abs(number) < 2**53 else number
    )


def is_truthy(value: Json) -> bool:
    return isinstance(value, dict | list) or bool(value)


def units_of(text: str) -> bytes:
    """JavaScript counts and compares strings in UTF-16 units."""
    return text.encode("utf-16-be", errors="surrogatepass")


def instant_of(value: Json, zone: tzinfo = UTC) -> datetime | None:
    """Milliseconds since the epoch, or a date as text, which is in `zone` unless it names one."""
    try:
        if isinstance(value, str) and (plain := _PLAIN_DATE.fullmatch(value)):
            year, month, day, hour, minute, second = (int(part or 0) for part in plain.groups()[:6])
            years, month = divmod((month or 1) - 1, 12)
            clock = timedelta((day or 1) - 1, second, 0, int((plain[7] or "")[:3].ljust(3, "0")), minute, hour)
            return datetime(year + years, month + 1, 1, tzinfo=zone) + clock
        start = EPOCH
        if isinstance(value, str) and value.strip():
            source = "Date.parse(text)"
            if not _ZONE.search(value):
                # The engine takes it for the worker's local time.
                source, start = f"{source} - new Date(text).getTimezoneOffset() * 60000", EPOCH.replace(tzinfo=zone)
            value = evaluate(source, {"text": value})
        return start + timedelta(milliseconds=int(value)) if type(value) in (int, float) else None
    except (ValueError, OverflowError):
        return None


def iso_of(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Props:
    """A core action's resolved inputs, each read as the type that its piece declares."""

    def __init__(self, given: Mapping[str, Json], owner: str = "") -> None:
        self._given = {_unescaped(key): value for key, value in given.items()}
        self._owner = owner

    def raw(self, name: str) -> Json:
        return self._given.get(name)

    def has(self, name: str) -> bool:
        return self.raw(name) not in (None, "")

    def text(self, name: str, default: str | None = None) -> str:
        """Without a default it is required, though it may be empty."""
        if default is not None and not self.has(name):
            return default
        return self.refuse(name, "text") if self.raw(name) is None else text_of(self.raw(name))

    def number(self, name: str, default: float | None = None) -> float:
        number = number_of(self.raw(name)) if self.has(name) else math.nan if default is None else default
        return self.refuse(name, "a number") if math.isnan(number) else number

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.raw(name) if self.has(name) else default
        return value if isinstance(value, bool) else self.refuse(name, "true or false")

    def choice(self, name: str, options: Collection[str], default: str | None = None) -> str:
        chosen = self.text(name, default)
        return chosen if chosen in options else self.refuse(name, f"one of {', '.join(options)}")

    def json(self, name: str) -> Json:
        """A map or a list, which may come as text; None if it is left empty."""
        value = self.raw(name) if self.has(name) else None
        try:
            value = parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.refuse(name, f"JSON ({error})")
        return value if isinstance(value, dict | list | None) else self.refuse(name, "a JSON object or array")

    def map(self, name: str) -> dict[str, Json]:
        value = self.json(name) or {}
        return value if isinstance(value, dict) else self.refuse(name, "an object")

    def items(self, name: str) -> list[Json]:
        value = self.json(name)
        return value if isinstance(value, list) else self.refuse(name, "a list")

    def fields(self, name: str) -> "Props":
        return Props(self.map(name), f"{self._owner}{name}.")

    def refuse(self, name: str, wanted: str) -> NoReturn:
        # The value stays out of the message: cut short, a secret in it would no longer be masked.
        given = f"the {type_name(self.raw(name))} given is not" if self.has(name) else "it is empty"
        raise StepError(f"the input {self._owner}{name} must be {wanted}, and {given}")


def _unescaped(key: str) -> str:
    if not key.startswith("~ap~"):
        return key
    return re.sub("~([0-5])", lambda escape: _ESCAPED[int(escape[1])], key.removeprefix("~ap~"))
