"""The fields that follow from the tree, and are worked out again at each save."""

from .catalogue import UNARY_OPERATORS, short_name
from .tokens import secrets_in
from .tree import CODE, CONDITION, LOOP, PIECE, PIECE_TRIGGER, ROUTER, FlowStep, FlowVersion, map_at, steps_of


def derive(version: FlowVersion) -> None:
    steps = list(steps_of(version))
    inputs = [(map_at(step, "settings").get("pieceName"), map_at(step, "settings", "input")) for step in steps]
    auths = (found for _, given in inputs for found in secrets_in(given.get("auth")))
    version["valid"] = all(step.get("valid") is not False or step.get("skip") is True for step in steps)
    version["connectionIds"] = list(dict.fromkeys(found.name for found in auths if found.kind == "connections"))
    version["agentIds"] = [
        given["agentId"] for piece, given in inputs if short_name(piece) == "ai" and given.get("agentId")
    ]


def is_complete(step: FlowStep) -> bool:
    """An edited step's `valid`. A piece's own rules are applied when it runs."""
    kind, settings = step.get("type"), map_at(step, "settings")
    if kind == CODE:
        return all(map_at(settings, "sourceCode").get(key) for key in ("code", "packageJson"))
    if kind == LOOP:
        return bool(settings.get("items"))
    if kind == ROUTER:
        return all(
            condition.get("firstValue") not in (None, "")
            and (condition.get("operator") in UNARY_OPERATORS or condition.get("secondValue") not in (None, ""))
            for branch in settings["branches"]
            if branch["branchType"] == CONDITION
            for group in branch["conditions"]
            for condition in group
        )
    named = "actionName" if kind == PIECE else "triggerName"
    return kind in (PIECE, PIECE_TRIGGER) and all(settings.get(key) for key in ("pieceName", "pieceVersion", named))
