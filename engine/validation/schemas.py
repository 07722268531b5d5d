"""`outputSchema` is a JSON Schema that needs nothing from outside itself."""

from functools import lru_cache
from typing import Any

from ..errors import Location
from ..jsondata import decode


@lru_cache(maxsize=256)
def schema_problem(encoded: bytes) -> tuple[Location, str, str] | None:
    """The place, message and remedy of what is wrong with a schema."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    schema = decode(encoded)
    dialect = schema.get("$schema")
    validator = validator_for(schema, Draft202012Validator) if isinstance(dialect, str) else Draft202012Validator
    try:
        validator.check_schema(schema)
        reference = _unresolved(schema, validator.META_SCHEMA["$schema"])
    except SchemaError as error:
        return tuple(error.absolute_path), f"is not a valid JSON Schema: {error.message[:200]}.", "Correct it."
    except RecursionError:
        return (), "is nested too deeply.", "Move parts of it under `$defs`."
    if reference is None:
        return None
    remedy = "Nothing is fetched: put that schema under `$defs`, and refer to it as #/$defs/NAME."
    return (), f"refers to {reference[:200]!r}, which is not inside it.", remedy


def _unresolved(schema: Any, dialect: str) -> str | None:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    root = specification_with(dialect).create_resource(schema)
    pending = [(root, Registry[Any]().with_resource(root.id() or "", root).crawl().resolver(root.id() or ""))]
    while pending:
        resource, resolver = pending.pop()
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(resource.contents, dict) and keyword in resource.contents:
                reference = str(resource.contents[keyword])
                try:
                    resolver.lookup(reference)
                except (Unresolvable, ValueError, TypeError):
                    return reference
        pending += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
    return None
