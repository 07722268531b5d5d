"""The JSON Schema of a pipeline file, for editors. It knows the settings of every body in the registry."""

from ..engine.bodies import Body, PipelineBodyRegistry
from ..engine.definition import PipelineDefinition
from ..engine.jsondata import Json

_TEMPLATE = {"type": "string", "pattern": r"\{[{%]"}
# YAML reads `route: true` and `value: 404` as a boolean and a number, and Stepwell takes them as their spelling.
_SCALAR = {"type": ["boolean", "number"]}


def pipeline_schema(registry: PipelineBodyRegistry) -> Json:
    schema = PipelineDefinition.model_json_schema()
    definitions = schema["$defs"]
    step, bodies = definitions["Step"], sorted(registry.items())
    step["properties"]["bodyKey"] = {"anyOf": [{"const": key, "description": body.summary} for key, body in bodies]}
    step["allOf"] = [
        {
            "if": {"properties": {"bodyKey": {"const": key}}, "required": ["bodyKey"]},
            "then": {"properties": {"with": _settings(body, definitions)}},
        }
        for key, body in bodies
    ]
    definitions["Edge"]["properties"]["route"]["anyOf"].append(_SCALAR)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _settings(body: Body, definitions: Json) -> Json:
    prefix = f"{body.key}."
    settings = body.settings_model.model_json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
    definitions |= {prefix + name: _or_templates(inner) for name, inner in settings.pop("$defs", {}).items()}
    return _or_templates(settings)


def _or_templates(schema: Json) -> Json:
    """Any value within a setting may be a template that gives it."""

    def widened(inner: Json) -> Json:
        if not isinstance(inner, dict):
            return inner
        also = [_TEMPLATE, _SCALAR] if inner.get("type") == "string" and "enum" not in inner else [_TEMPLATE]
        notes = {key: inner[key] for key in ("description", "default") if key in inner}
        return {"anyOf": [_or_templates(inner), *also], **notes}

    made = dict(schema)
    if "properties" in schema:
        made["properties"] = {name: widened(inner) for name, inner in schema["properties"].items()}
    if "anyOf" in schema:
        made["anyOf"] = [widened(inner) for inner in schema["anyOf"]]
    return made | {key: widened(schema[key]) for key in ("items", "additionalProperties") if key in schema}
