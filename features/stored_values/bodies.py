"""`store.get` and `store.put`: values that outlast a run."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from pydantic import Field

from ...engine.bodies import Settings, StepContext, body
from ...engine.errors import Fault
from ...engine.jsondata import Json
from .models import KEY_CHARS

if TYPE_CHECKING:
    from .key_values import Scope
    from .steps import StepValues

Key: TypeAlias = Annotated[str, Field(min_length=1, max_length=KEY_CHARS)]
SharedBy: TypeAlias = Literal["pipeline", "workspace", "run"]
_SCOPES: dict[SharedBy, "Scope"] = {"pipeline": "FLOW", "workspace": "COLLECTION", "run": "RUN"}


def _check_put(settings: Settings) -> Iterator[Fault]:
    if settings.get("onCompletion") is True and settings.get("scope") == "run":
        message = "A value of the run alone is of no use once the run has completed."
        yield Fault(("onCompletion",), message, "Remove `onCompletion` or `scope`.")


@body("store.get", read_only=True)
async def get(context: StepContext, key: Key, default: Json = None, scope: SharedBy = "pipeline") -> Json:
    """Gives the value that is stored under `key`, or else `default`."""
    value = await _values(context).read(key, _SCOPES[scope])
    return default if value is None else value


@body("store.put", check=_check_put, read_only=lambda settings: settings.get("onCompletion") is True)
async def put(
    context: StepContext, key: Key, value: Json, scope: SharedBy = "pipeline", on_completion: bool = False
) -> Json:
    """Stores a value for later runs, and gives it. With `onCompletion`, that happens only if the run completes."""
    values = _values(context)
    await (values.put_on_completion if on_completion else values.put)(key, value, _SCOPES[scope])
    return value


def _values(context: StepContext) -> "StepValues":
    from .steps import StepValues

    return context.service(StepValues)
