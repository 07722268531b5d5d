"""Brings a flow of an older schema up to 22. Newer ones keep the same tree, and pass untouched."""

import re

from ....engine.jsondata import Json
from ..piece_names import package_of
from .catalogue import short_name, version_number
from .tokens import expressions_in, free_variables, with_variables_replaced
from .tree import (
    CHILDREN,
    CONDITION,
    FALLBACK,
    FIRST_MATCH,
    ROUTER,
    FlowStep,
    FlowVersion,
    map_at,
    rewrite_settings,
    steps_of,
)

LATEST = 22

_NEW_STYLE = re.compile(r"""\s*(?:\??\.\s*(?:output|error)(?![\w$])|(?:\?\.)?\[\s*(['"])(?:output|error)\1\s*\])""")


def schema_of(version: FlowVersion) -> int:
    given = version.get("schemaVersion")
    return 0 if given is None else int(given) if re.fullmatch(r"[0-9]{1,6}", str(given)) else LATEST


def is_from_2023(version: FlowVersion) -> bool:
    """Before schemas were numbered. No migration reaches back to it."""
    return "configs" in version and "schemaVersion" not in version


def migrate(version: FlowVersion) -> bool:
    """Changes it in place. True if its references were left alone, because they are in the new form already."""
    if (schema := schema_of(version)) >= LATEST or is_from_2023(version):
        return False
    for step in steps_of(version):
        if step.get("type") == "BRANCH":
            _branch_to_router(step)
        settings = map_at(step, "settings")
        if (short_name(settings.get("pieceName")), settings.get("actionName")) == ("http", "return_response"):
            _response_to_webhook(settings)
        if schema < 7 and "inputUiInfo" in settings:
            _split_ui_info(settings)
    version["schemaVersion"] = str(LATEST)
    return _add_output(version)


def _branch_to_router(step: FlowStep) -> None:
    settings = map_at(step, "settings")
    test = {"branchName": "Branch 1", "branchType": CONDITION, "conditions": settings.pop("conditions", [])}
    branches = [test, {"branchName": "Otherwise", "branchType": FALLBACK}]
    step |= {"type": ROUTER, "settings": {**settings, "branches": branches, "executionType": FIRST_MATCH}}
    step[CHILDREN] = [step.pop("onSuccessAction", None), step.pop("onFailureAction", None)]


def _response_to_webhook(settings: dict[str, Json]) -> None:
    old = map_at(settings, "input")
    is_nested = version_number(settings.get("pieceVersion")) >= (0, 5)
    body = map_at(old, "body").get("data") if is_nested else old.get("body")
    fields = {"status": old.get("status"), "headers": old.get("headers"), "body": body}
    settings["input"] = {"respond": "stop", "responseType": old.get("body_type") or "json", "fields": fields}
    settings |= {"pieceName": package_of("webhook"), "pieceVersion": "0.1.20"}


def _split_ui_info(settings: dict[str, Json]) -> None:
    info = map_at(settings, "inputUiInfo")
    customized = map_at(info, "customizedInputs")
    kinds = {key: {"type": "DYNAMIC" if customized.get(key) else "MANUAL"} for key in map_at(settings, "input")}
    settings.setdefault("propertySettings", kinds)
    settings.setdefault("sampleData", {key: value for key, value in info.items() if key != "customizedInputs"})
    del settings["inputUiInfo"]


def _add_output(version: FlowVersion) -> bool:
    """`step_1['a']` becomes `step_1['output']['a']`. Many files misstate their schema, and twice would break them."""
    names = {str(step.get("name")) for step in steps_of(version)}

    def is_step(name: str) -> bool:
        return name in names or re.fullmatch(r"trigger|step_[0-9]+", name) is not None

    settings = [{**map_at(step, "settings"), "sourceCode": None} for step in steps_of(version)]
    is_new = [
        _NEW_STYLE.match(source, variable.end) is not None
        for source in expressions_in(settings)
        for variable in free_variables(source)
        if is_step(variable.name)
    ]
    if all(is_new) and version.pop("migrateReferences", None) is not True:
        return bool(is_new)
    for step in steps_of(version):
        rewrite_settings(
            step,
            lambda text: with_variables_replaced(text, lambda name: f"{name}['output']" if is_step(name) else None),
        )
    return False
