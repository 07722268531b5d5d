"""The store piece, on the keys that npm's pieces use too."""

from typing import cast

from ....engine.bodies import StepContext
from ....engine.errors import StepError
from ....engine.jsondata import Json, encode
from ...stored_values.key_values import KeyValues, Scope
from .javascript import Props, parsed_if_json, text_of


def _place(props: Props) -> tuple[str, Scope]:
    return props.text("key"), cast(Scope, props.choice("store_scope", ("COLLECTION", "FLOW", "RUN"), "COLLECTION"))


async def _get(context: StepContext, props: Props) -> Json:
    value = await context.service(KeyValues).get(*_place(props))
    return value if value is not None else props.text("defaultValue", "") or None


async def _put(context: StepContext, props: Props) -> Json:
    (key, scope), value = _place(props), props.text("value")
    await context.service(KeyValues).put(key, value, scope)
    return value


async def _remove(context: StepContext, props: Props) -> Json:
    await context.service(KeyValues).delete(*_place(props))
    return {"success": True}


async def _append(context: StepContext, props: Props) -> Json:
    (key, scope), value = _place(props), props.text("value")
    separator = props.text("separator", "").replace("\\n", "\n")

    def append(old: Json) -> str:
        if not isinstance(old, str | None):
            raise StepError(f"the key '{key}' holds no text")
        return f"{old}{separator}{value}" if old else value

    return await context.service(KeyValues).update(key, append, scope)


async def _add_to_list(context: StepContext, props: Props) -> Json:
    (key, scope), new, once = _place(props), props.items("value"), props.flag("ignore_if_exists")

    def add(old: Json) -> list[Json]:
        items = _list(key, old)
        if not once:
            return [*items, *new]
        held = set(map(_identity, items))
        return [
            *items,
            *(item for identity, item in {_identity(one): one for one in new}.items() if identity not in held),
        ]

    return await context.service(KeyValues).update(key, add, scope)


async def _remove_from_list(context: StepContext, props: Props) -> Json:
    (key, scope), value = _place(props), props.text("value")

    def remove(old: Json) -> list[Json]:
        items = _list(key, old)
        first = next((index for index, item in enumerate(items) if text_of(item) == value), None)
        return [item for index, item in enumerate(items) if index != first]

    return await context.service(KeyValues).update(key, remove, scope)


def _list(key: str, value: Json) -> list[Json]:
    value = parsed_if_json(value)
    if not isinstance(value, list | None):
        raise StepError(f"the key '{key}' holds no list")
    return value or []


def _identity(item: Json) -> bytes:
    """Activepieces compares loosely, so 1 and "1" are one item."""
    return encode(item if isinstance(item, dict | list) else text_of(item), order="sorted")


ACTIONS = {
    ("store", "get"): _get,
    ("store", "put"): _put,
    ("store", "remove_value"): _remove,
    ("store", "append"): _append,
    ("store", "add_to_list"): _add_to_list,
    ("store", "remove_from_list"): _remove_from_list,
}
