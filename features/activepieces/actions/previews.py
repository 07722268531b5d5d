"""A flow's step as a dry run or a case sees it: with no worker, and so with no secrets."""

from ....engine.jsondata import Json
from ....engine.jsontrees import with_texts
from ....engine.simulation import SimulatedTurn
from ..format.catalogue import state_key
from ..format.tokens import free_variables, secret_reference, tokens_in
from .expressions import Resolver
from .javascript import text_of


def input_so_far(turn: SimulatedTurn) -> Json:
    """Resolved as far as it can be. Secrets are masks, and a token whose value is unknown stays as it is written."""
    keys = {name: state_key(name) for name in turn.step.settings.get("steps", ())}
    resolver = Resolver({name: turn.names[key] for name, key in keys.items() if key in turn.names}, {})

    def stand_in(source: str, written: str) -> str | None:
        if secret_reference(source):
            return "***"
        return written if any(keys.get(one.name) in turn.unknown for one in free_variables(source)) else None

    def resolve_text(text: str) -> Json:
        tokens = [(token, stand_in(token.source, text[token.start : token.end])) for token in tokens_in(text)]
        if not any(shown for _, shown in tokens):
            return resolver.resolve(text)
        parts: list[str] = []
        done = 0
        for token, shown in tokens:
            parts += (text[done : token.start], shown or text_of(resolver.resolve(text[token.start : token.end])))
            done = token.end
        return "".join((*parts, text[done:]))

    return with_texts(turn.step.settings["input"], resolve_text)
