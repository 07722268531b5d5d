"""Control Center's `outputSchema` as a JSON Schema."""

from ...engine.jsondata import Json


def json_schema(given: Json) -> Json:
    """`nullable` is the one keyword that JSON Schema does not have."""
    if not isinstance(given, dict):
        return given
    schema = dict(given)
    if schema.pop("nullable", None) is True:
        if isinstance(schema.get("type"), str) and schema["type"] != "null":
            schema["type"] = [schema["type"], "null"]
        if isinstance(schema.get("enum"), list):
            schema["enum"] = [*schema["enum"], None]
    if isinstance(schema.get("properties"), dict):
        schema["properties"] = {name: json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    return schema
