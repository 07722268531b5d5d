"""From a flow's tree to the steps, triggers and inputs of a pipeline.

A hidden step has a dot in its id, which no name in a flow has.
"""

import re
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ....engine.errors import TemplateError
from ....engine.jsondata import Json, as_text
from ....engine.templates.analysis import needs_of
from ..catalogue import ACTION, AI_PIECES, APPROVAL, CALL_FLOW, core_action, short_name, state_key
from . import tree
from .tokens import expressions_in, names_in, secrets_in, tokens_in

PREPARE = "flow.prepare"

_RETRY = {"maxAttempts": 4, "backoff": "exponential", "initialDelayMs": 4000}
_CHOICES = ("flowId", "flow", "provider", "model", "agentId")
"""The inputs that say which flow or model a step calls."""
_MOST_EDGES = 32
_MANUAL = {"type": "manual"}
_FIELD_TYPES = {"text_area": "multiline", "toggle": "boolean"}
_KEY_FIELDS = {"basic": "password", "header": "headerValue", "hmac": "hmacSecret"}


class _After(NamedTuple):
    """What the next step follows."""

    edges: list[Json]
    any_will_do: bool = False


@dataclass
class _Block:
    """The main steps, or those of one loop."""

    steps: list[dict[str, Json]] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)

    def add(self, step_id: str, after: _After, fields: dict[str, Json]) -> _After:
        # A join may have a body, and a body may pick routes whatever the kind, so no step is spent on joining.
        kind = {"kind": "join"} if after.any_will_do else {}
        self.steps.append({"id": step_id, **fields, **kind, "after": after.edges})
        return _After([step_id])


_Chain: TypeAlias = tuple[Json, _After, _Block]
_Work: TypeAlias = Generator[_Chain, _After, _After]
"""Yields each subtree that it wants compiled and is sent that one's end, so depth costs no stack."""


def compile_steps(version: tree.FlowVersion) -> list[dict[str, Json]]:
    """The flow must have passed its checks."""
    return _Compiler(version).run()


class _Compiler:
    def __init__(self, version: tree.FlowVersion) -> None:
        self._trigger = version["trigger"]
        self._names = {step["name"] for step in tree.steps_of(version)}
        settings = [tree.map_at(step, "settings") for step in tree.steps_of(version)]
        self._words = {word for source in expressions_in(settings) for word in re.findall(r"\w+", source)}
        self._named: set[str] = set()
        self._needs: list[dict[str, Json]] = []

    def run(self) -> list[dict[str, Json]]:
        trigger, main = self._trigger, _Block()
        after = main.add(trigger["name"], _After([]), _named(trigger, "activepieces.trigger", {}))
        working = [self._chain(trigger.get(tree.NEXT), after, main)]
        ended: _After | None = None
        while working:
            try:
                inner = next(working[-1]) if ended is None else working[-1].send(ended)
            except StopIteration as stop:
                working.pop()
                ended = stop.value
            else:
                working.append(self._chain(*inner))
                ended = None
        main.steps[0]["with"] = {"steps": sorted(self._named - {trigger["name"]})}
        if self._needs:
            main.steps[0]["after"] = [PREPARE]
            prepare = {"bodyKey": "activepieces.prepare", "with": {"needs": self._needs}}
            main.steps.insert(0, {"id": PREPARE, "label": "Check what the steps need", **prepare})
        main.steps[0]["kind"] = "trigger"
        return main.steps

    def _chain(self, step: tree.FlowStep | None, after: _After, block: _Block) -> _Work:
        while step:
            if step.get("skip") is True:
                block.add(step["name"], _After(after.edges[:1], True), {**_label(step), "when": False})
            else:
                block.types[step["name"]] = step["type"]
                work = (
                    self._router
                    if step["type"] == tree.ROUTER
                    else self._loop
                    if step["type"] == tree.LOOP
                    else self._action
                )
                after = yield from work(step, after, block)
            step = step.get(tree.NEXT)
        return after

    def _router(self, step: tree.FlowStep, after: _After, block: _Block) -> _Work:
        name, settings = step["name"], step["settings"]
        is_all = settings["executionType"] == tree.ALL_MATCH
        given = self._resolving(step, "branches", settings["branches"]) | {"all": is_all}
        block.add(name, after, {"kind": "router", **_named(step, "activepieces.router", given)})
        ends: list[Json] = []
        for number, child in enumerate(step[tree.CHILDREN], 1):
            if child:
                edges: list[Json] = [{"step": name, "route": str(number)}]
                if is_all and ends:
                    edges += block.add(f"{name}.before{number}", _After([name, *ends], True), {}).edges
                    ends = edges[1:]
                end = yield child, _After(edges), block
                ends += end.edges
        return _joined(f"{name}.end", [name, *ends], block)

    def _loop(self, step: tree.FlowStep, after: _After, block: _Block) -> _Work:
        name, inner = step["name"], _Block()
        key, carrier = state_key(name), self._carrier(name)
        items = self._resolving(step, "items", step["settings"].get("items"))
        after = block.add(
            f"{name}.items", after, {"bodyKey": "activepieces.items", "with": items, "outputKey": carrier}
        )
        yield step.get(tree.LOOP_BODY), _After([]), inner
        each = {"kind": "forEach", "items": f"{{{{ {carrier}.entries }}}}", "itemKey": key, "concurrency": 1}
        work = {"steps": inner.steps} if inner.steps else {"bodyKey": "pipeline.set", "with": {"value": {}}}
        after = block.add(name, after, {**_label(step), **each, **work, "outputKey": carrier, "reducer": "append"})
        done = {"bodyKey": "activepieces.iterations", "with": {"key": carrier, "types": inner.types}, "outputKey": key}
        return block.add(f"{name}.iterations", after, done)

    def _carrier(self, name: str) -> str:
        """The key that holds a loop's items and results until it ends: its own, if a template can name that."""
        try:
            if needs_of(f"{{{{ {name}.entries }}}}").names == {state_key(name)}:
                return name
        except TemplateError:
            pass
        spare = "_items"
        while spare in self._names:
            spare += "_"
        return spare

    def _action(self, step: tree.FlowStep, after: _After, block: _Block) -> _Work:
        name, fields = step["name"], self._work_of(step)
        if tree.option(step, "retryOnFailure"):
            fields["retryPolicy"] = _RETRY
        if isinstance(step.get("idempotent"), bool):
            fields["idempotent"] = step["idempotent"]
        if goes_on := tree.option(step, "continueOnFailure"):
            fields["continueOnFail"] = True
        after = block.add(name, after, fields)
        own = {"outputKey": fields["outputKey"]}
        if goes_on:
            after = _After([{"step": name, "outcome": "succeeded"}])
        if fields["bodyKey"] in (APPROVAL, CALL_FLOW):
            resumed = {"key": fields["outputKey"], "after": fields["bodyKey"]}
            if fields["bodyKey"] == APPROVAL and self._words.isdisjoint((name, "iterations")):
                resumed["mustApprove"] = True
            after = block.add(f"{name}.resumed", after, {"bodyKey": "activepieces.resumed", "with": resumed} | own)
        if not goes_on:
            return after
        error = {"bodyKey": "activepieces.error", "with": {"step": name}}
        failed = block.add(f"{name}.error", _After([{"step": name, "outcome": "failed"}]), error | own)
        outcomes = tree.map_at(step, tree.OUTCOMES)
        after = yield outcomes.get("onSuccess"), after, block
        failed = yield outcomes.get("onFailure"), failed, block
        return _joined(f"{name}.end", [*after.edges, *failed.edges], block)

    def _work_of(self, step: tree.FlowStep) -> dict[str, Json]:
        settings = step["settings"]
        given = self._resolving(step, "input", tree.map_at(settings, "input"))
        if step["type"] == tree.CODE:
            source = settings["sourceCode"]
            package = {"packageJson": source.get("packageJson") or "{}"}
            self._needs.append({"step": step["name"], **package})
            return _named(step, "activepieces.codeStep", {"code": source["code"], **package, **given})
        version = settings.get("pieceVersion")
        piece = {
            "piece": settings["pieceName"],
            "version": version.lstrip("~^") if isinstance(version, str) else "",
            "action": settings["actionName"],
        }
        if core := core_action(piece["piece"], piece["action"]):
            if core.body_key == CALL_FLOW or short_name(piece["piece"]) in AI_PIECES:
                chosen = {key: given["input"][key] for key in _CHOICES if key in given["input"]}
                self._needs.append({"step": step["name"], **piece, "input": chosen})
            return _named(step, core.body_key, piece | given)
        self._needs.append({"step": step["name"], **piece})
        return _named(step, ACTION, {**piece, **given, "propertySettings": tree.map_at(settings, "propertySettings")})

    def _resolving(self, step: tree.FlowStep, setting: str, value: Json) -> dict[str, Json]:
        """A setting that holds expressions, beside the steps that they name."""
        named = names_in(value) & self._names
        self._named |= named
        secrets = dict.fromkeys((found.kind, found.name) for found in secrets_in(value))
        self._needs += ({"step": step["name"], kind.removesuffix("s"): name} for kind, name in secrets)
        return {setting: value, "steps": sorted(named)}


def _label(step: tree.FlowStep) -> dict[str, Json]:
    return {"label": step["displayName"]} if isinstance(step.get("displayName"), str) else {}


def _named(step: tree.FlowStep, body_key: str, settings: dict[str, Json]) -> dict[str, Json]:
    return {**_label(step), "bodyKey": body_key, "with": settings, "outputKey": state_key(step["name"])}


def _joined(step_id: str, ends: list[Json], block: _Block) -> _After:
    """Branches inside branches hand their ends up, so a long list of them is gathered in a step of its own."""
    after = _After(ends, len(ends) > 1)
    return block.add(step_id, after, {}) if len(ends) > _MOST_EDGES else after


def compile_starts(trigger: tree.FlowStep) -> dict[str, Json]:
    """Its `triggers` and `inputs`. Any flow can also be started by hand. Raises ValueError with the cause."""
    settings = tree.map_at(trigger, "settings")
    piece, name, given = (
        short_name(settings.get("pieceName")),
        settings.get("triggerName"),
        tree.map_at(settings, "input"),
    )
    if trigger["type"] == tree.EMPTY or piece in ("subflows", "manual-trigger"):
        return {"triggers": [_MANUAL]}
    if piece == "webhook":
        return {"triggers": [_MANUAL, _webhook(given)]}
    if piece == "schedule":
        return {"triggers": [_MANUAL, _schedule(str(name), given)]}
    if piece == "forms":
        form = {"type": "webhook", "auth": "none", "catch": {"gives": "form"}}
        return {"triggers": [_MANUAL, form], "inputs": _fields(str(name), given)}
    props = {key: value for key, value in given.items() if key != "auth"}
    if any(expressions_in(props)):
        raise ValueError("its settings hold `{{ }}`, which a piece's trigger cannot take")
    polled = {"type": "piece", "piece": settings["pieceName"], "version": settings["pieceVersion"], "trigger": name}
    connection = {"connection": connection_of(given)} if given.get("auth") else {}
    return {"triggers": [_MANUAL, {**polled, "props": props, **connection}]}


def connection_of(inputs: dict[str, Json]) -> str | None:
    """The connection that `auth` names. Raises ValueError if it holds anything else."""
    if not (auth := inputs.get("auth")):
        return None
    if (name := _sole_secret(auth)) is None:
        raise ValueError("its `auth` is not a connection, such as {{connections['slack']}}")
    return name


def _sole_secret(text: Json) -> str | None:
    found = secrets_in(text) if isinstance(text, str) else []
    is_whole = len(found) == 1 and [(one.start, one.end) for one in tokens_in(text.strip())] == [(0, len(text.strip()))]
    return found[0].name if is_whole and not found[0].path else None


def _webhook(given: dict[str, Json]) -> dict[str, Json]:
    auth, fields = given.get("authType") or "none", tree.map_at(given, "authFields")
    if auth == "none":
        return {"type": "webhook", "auth": auth, "catch": {}}
    if str(auth) not in _KEY_FIELDS:
        raise ValueError(f"its authType is none of none, {', '.join(_KEY_FIELDS)}")
    if not (key := fields.get(_KEY_FIELDS[auth])):
        raise ValueError(f"its authFields lack {_KEY_FIELDS[auth]}")
    if auth == "hmac":
        catch = {
            "header": fields.get("hmacHeaderName") or "x-signature",
            "algorithm": fields.get("hmacAlgorithm") or "sha256",
            "encoding": fields.get("hmacEncoding") or "hex",
            "prefix": fields.get("hmacSignaturePrefix") or "",
        }
    else:
        ours, theirs = ("user", "username") if auth == "basic" else ("header", "headerName")
        if not fields.get(theirs):
            raise ValueError(f"its authFields lack {theirs}")
        catch = {ours: as_text(fields[theirs])}
    secret = _sole_secret(key)
    catch |= {} if secret else {"key": as_text(key)}
    if any(expressions_in(catch)):
        raise ValueError(f"of its authFields only {_KEY_FIELDS[auth]} may hold `{{{{ }}}}`, as one variable")
    return {"type": "webhook", "auth": auth, "catch": catch, **({"secret": secret} if secret else {})}


def _schedule(name: str, given: dict[str, Json]) -> dict[str, Json]:
    def whole(key: str) -> int:
        if not re.fullmatch(r"[0-9]{1,4}", text := as_text(given.get(key, 0)).strip().removesuffix(".0")):
            raise ValueError(f"its {key} is not a whole number")
        return int(text)

    if not isinstance(given.get("run_on_weekends"), bool | None):
        raise ValueError("its run_on_weekends is not true or false")
    days = "*" if given.get("run_on_weekends") else "1-5"
    crons = {
        "cron_expression": lambda: as_text(given.get("cronExpression", "")),
        "every_x_minutes": lambda: f"*/{whole('minutes')} * * * *",
        "every_hour": lambda: f"0 * * * {days}",
        "every_day": lambda: f"0 {whole('hour_of_the_day')} * * {days}",
        "every_week": lambda: f"0 {whole('hour_of_the_day')} * * {whole('day_of_the_week')}",
        "every_month": lambda: f"0 {whole('hour_of_the_day')} {whole('day_of_the_month')} * *",
    }
    if name not in crons:
        raise ValueError(f"the schedule piece has no trigger {name[:128]!r}")
    cron, zone = crons[name](), given.get("timezone") or "UTC"
    echo = {**given, "cron_expression": cron, "timezone": zone}
    return {"type": "schedule", "cron": cron, "timezone": zone, "input": echo}


def _fields(name: str, given: dict[str, Json]) -> list[dict[str, Json]]:
    if name == "chat_submission":
        return [{"key": "message", "type": "multiline", "required": True}, {"key": "sessionId"}]
    if name != "form_submission":
        raise ValueError(f"the forms piece has no trigger {name[:128]!r} here")
    return [
        {
            "key": _camel_case(label := as_text(field.get("displayName", ""))),
            "label": label,
            "type": _FIELD_TYPES.get(str(field.get("type")), "text"),
            "required": field.get("required") is True,
            **({"help": as_text(field["description"])} if field.get("description") else {}),
        }
        for field in map(tree.map_at, given["inputs"] if isinstance(given.get("inputs"), list) else ())
    ]


def _camel_case(label: str) -> str:
    first, *others = label.lower().split() or [""]
    return first + "".join(word[0].upper() + word[1:] for word in others)
