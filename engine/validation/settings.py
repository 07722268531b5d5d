"""A step's `with`, against what its body takes."""

from typing import Any

from pydantic import ValidationError

from ..bodies import Body, PipelineBodyRegistry
from ..caching import cached_by_size
from ..definition import keys_of
from ..errors import Location, TemplateError
from ..jsondata import decode
from ..templates.analysis import needs_of, templates_in
from .subjects import Subject
from .wording import Problem, listed, problems_in, spelt


def setting_names(body: Body) -> list[str]:
    return list(keys_of(body.settings_model))


def check_settings(subject: Subject, registry: PipelineBodyRegistry) -> None:
    key, body = subject.step.body_key, subject.body
    if body is None:
        # Without the body, nobody knows which of its settings are templates.
        if key is not None:
            remedy = subject.findings.suggest(key, registry) or (
                f"Name the file that defines it in STEPWELL_BODIES, or use one of: {listed(sorted(registry))}."
            )
            subject.error(("bodyKey",), f"there is no body {key[:128]!r}.", remedy)
        return
    faulty: set[str | int] = set()
    try:
        _check_shape(subject, body, faulty)
        _collect_templates(subject, body, faulty)
        _check_by_body(subject, body, faulty)
    except Exception as error:
        # The body's own code ran here. Where it tripped over faulty settings, those are the fault.
        if not faulty and subject.knows("with"):
            message = f"{body.key} could not check its settings: {type(error).__name__}: {error}."
            subject.error(("with",), message, "Check the settings, and the body's parameters.")


def _check_shape(subject: Subject, body: Body, faulty: set[str | int]) -> None:
    settings = subject.step.settings
    try:
        body.settings_model.model_validate(settings)
        return
    except ValidationError as error:
        problems = list(problems_in(error, settings, ("with",)))
    names = setting_names(body)
    open_ended = {name for name in settings if name not in body.unrendered and any(templates_in(settings[name]))}
    meant = set()
    for problem in sorted(problems, key=lambda problem: problem.kind == "missing"):
        name = str(problem.location[1]) if len(problem.location) > 1 else ""
        if problem.kind == "extra_forbidden" and len(problem.location) == 2:
            near = subject.findings.nearest(name, names)
            meant.add(near)
            takes = f"Its settings are {listed(names, 'and')}." if names else "It takes none: remove `with`."
            remedy = f"Did you mean '{near}'?" if near else takes
            subject.error(problem.location, f"{body.key} has no setting {name[:128]!r}.", remedy)
        elif problem.kind == "missing" and len(problem.location) == 2:
            if name not in meant and subject.knows("with"):
                subject.error(("with",), f"{body.key} needs the setting '{name}'.", f"Add `{name}` under `with`.")
        elif name in open_ended and not _is_about_keys(problem):
            continue
        else:
            subject.error(problem.location, problem.message, problem.remedy)
        faulty.add(name)


def _is_about_keys(problem: Problem) -> bool:
    """Keys are never templates, so rendering cannot mend it."""
    return problem.certain and problem.kind in ("missing", "extra_forbidden")


def _collect_templates(subject: Subject, body: Body, faulty: set[str | int]) -> None:
    for name, setting in subject.step.settings.items():
        if name in faulty:
            continue
        try:
            found = list(body.templates(name, setting))
        except TemplateError as error:
            subject.error(("with", name), *template_fault(("with", name), error))
            faulty.add(name)
            continue
        for place, source in found:
            try:
                needs_of(source)
                subject.templates.append((("with", *place), source))
            except TemplateError as error:
                subject.error(("with", *place), *template_fault(("with", *place), error))
                faulty.add(name)


def template_fault(location: Location, error: TemplateError) -> tuple[str, str]:
    """A message and a remedy."""
    cause, _, remedy = str(error).partition(". ")
    return (
        f"in {spelt(location)}, {cause.rstrip('.')}.",
        (remedy if remedy.endswith((".", "?")) else f"{remedy}.") if remedy else "Correct the template.",
    )


def _check_by_body(subject: Subject, body: Body, faulty: set[str | int]) -> None:
    is_whole = not faulty and subject.knows("with")
    for fault in body.check(subject.step.settings) if body.check else ():
        if fault.location[0] not in faulty if fault.location else is_whole:
            report = subject.error if fault.severity == "error" else subject.warn
            report(("with", *fault.location), fault.message, fault.remedy or "Correct the setting.")


@cached_by_size(each=4096, per_unit=1)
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
