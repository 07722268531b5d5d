"""A router's settings. Whatever it asks of a gate's result, it asks of the decision alone."""

from ...engine.jsondata import Json, as_text, folded
from .outline import Outline, Part
from .placeholders import PLACEHOLDER, Reader, bare, literal

APPROVED, REJECTED = "approved", "rejected"

_AT = ("config", "extras")


class Condition:
    def __init__(self, outline: Outline, part: Part, reader: Reader) -> None:
        self._outline, self._part, self._reader = outline, part, reader
        self.decisions: set[str] = set()
        """The keys of the gates whose rejection it tells from their approval."""

    def settings(self) -> dict[str, Json]:
        extras = self._part.extras
        if "predicate" in extras:
            return {"predicate": self._predicate(extras["predicate"])}
        if extras.get("switchKey"):
            return self._switch(as_text(extras["switchKey"]), extras.get("cases"), extras.get("default") or None)
        if not extras.get("left"):
            self._part.error(_AT, "it has nothing to decide on.", "Give `extras` a `predicate`, `switchKey` or `left`.")
            return {"if": True}
        comparison = {key: extras[key] for key in ("left", "op", "right") if key in extras}
        return {"predicate": self._predicate({"type": "comparison", **comparison})}

    def _gate_key(self, name: str) -> str | None:
        key = bare(name).removesuffix(".decision")
        return key if key in self._outline.gate_keys and not name.startswith("$trigger.") else None

    def _switch(self, key: str, cases: Json, default: Json) -> dict[str, Json]:
        settings = {"cases": cases or [], **({} if default is None else {"default": default})}
        key = whole[1] if (whole := PLACEHOLDER.fullmatch(key.strip())) else key
        if not (gate := self._gate_key(key)) or not isinstance(cases, list):
            fallback = "it fails" if default is None else "it takes `default`"
            message = f"a value must equal a case here, and not merely contain it. If none does, {fallback}."
            self._part.warn((*_AT, "switchKey"), message, "Have the step before it give one of the cases alone.")
            return {"switch": f"{{{{ {self._reader.optional(key)} }}}}", **settings}
        # There a case such as `reject` matched a part of the word.
        routes = {
            decision: next((as_text(case) for case in cases if folded(case) and folded(case) in decision), None)
            for decision in (APPROVED, REJECTED)
        }
        on_approval, on_rejection = (route or (default and as_text(default)) for route in routes.values())
        if on_rejection and on_rejection != on_approval and folded(on_rejection) != APPROVED:
            self.decisions.add(gate)
        table = ", ".join(f"{literal(decision)}: {literal(route or decision)}" for decision, route in routes.items())
        decision = self._reader.optional(f"{gate}.decision")
        return {"switch": f"{{{{ {{{table}}}[{decision}] | default(none) }}}}", **settings}

    def _predicate(self, given: Json) -> Json:
        """What is faulty is passed on, for validation to name."""
        if not isinstance(given, dict):
            return [self._predicate(item) for item in given] if isinstance(given, list) else given
        node = {key: value for key, value in given.items() if value is not None}
        if "of" in node:
            inner = node["of"]
            is_wrapped = node.get("type") == "not" and isinstance(inner, list) and len(inner) == 1
            node["of"] = self._predicate(inner[0] if is_wrapped else inner)
        if node.get("type") == "comparison" and isinstance(node.get("left"), str):
            node |= self._comparison(node["left"], node.get("op", "exists"), node.get("right", ""))
        elif node.get("type") == "fileExists":
            node |= {key: self._reader.data(node[key]) for key in ("path", "paths") if key in node}
            if isinstance(base := node.pop("baseKey", None), str) and base and not base.endswith("_runDir"):
                node["baseKey"] = self._reader.key(base)
        return node

    def _comparison(self, left: str, op: Json, right: Json) -> dict[str, Json]:
        whole = PLACEHOLDER.fullmatch(left.strip())
        if gate := self._gate_key(whole[1] if whole else left):
            named = [decision for decision in (APPROVED, REJECTED) if decision in as_text(right)]
            right = named[0] if op == "contains" and len(named) == 1 else right
            equals = op in ("equals", "notEquals") and right in (APPROVED, REJECTED)
            if equals or (op == "contains" and (as_text(right) in APPROVED) != (as_text(right) in REJECTED)):
                self.decisions.add(gate)
            left = f"{{{{ {self._reader.optional(f'{gate}.decision')} }}}}"
        elif "{{" in left:
            left = self._reader.text(left, lenient=op in ("exists", "notExists"))
        elif (expression := self._reader.optional(left)) != f"({left} | default(none))":
            left = f"{{{{ {expression} }}}}"
        return {"left": left, "right": right}
