"""`TemplateRenderer`: fills templates from a step's names, once. Data is never rendered again."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from jinja2 import UndefinedError, nodes

from ..errors import StepError, TemplateError
from ..jsondata import Json, check_size, with_texts
from .analysis import is_template, parse_template, sole_expression
from .filters import plain
from .sandbox import SANDBOX, adjusted

Names = Mapping[str, Json]
_GLOBALS = {**SANDBOX.globals, "null": None}


class TemplateRenderer:
    def __init__(self, names: Names) -> None:
        self._names = {**_GLOBALS, **names}

    def render(self, data: Json) -> Json:
        """Renders every string among the values of `data`. A string that is one placeholder keeps its type."""
        return with_texts(data, self._render_text)

    def _render_text(self, source: str) -> Json:
        if not is_template(source):
            return source
        try:
            return _compile(source)(self._names)
        except Exception as error:
            if isinstance(error, StepError) and not isinstance(error, TemplateError):
                raise
            excerpt = source if len(source) <= 120 else f"{source[:117]}..."
            has_no_remedy = isinstance(error, UndefinedError) and not str(error).startswith("the secret ")
            hint = ". Guard it with `| default(...)` if it may be absent" if has_no_remedy else ""
            raise TemplateError(f"cannot render {excerpt!r}: {str(error).rstrip('.')}{hint}") from None


@lru_cache(maxsize=16_384)
def _compile(source: str) -> Callable[[dict[str, Json]], Json]:
    tree = adjusted(parse_template(source))
    if expression := sole_expression(tree):
        return _compile_expression(expression)
    template = SANDBOX.from_string(tree)

    def render(names: dict[str, Json]) -> str:
        parts, size = [], 0
        for part in template.root_render_func(template.new_context(names, shared=True)):
            size += len(part)
            check_size(size)
            parts.append(part)
        return "".join(parts)

    return render


def _compile_expression(expression: nodes.Expr) -> Callable[[dict[str, Json]], Json]:
    assignment = nodes.Assign(nodes.Name("_result", "store"), expression, lineno=1)
    template = SANDBOX.from_string(nodes.Template([assignment]).set_environment(SANDBOX))  # type: ignore[arg-type]
    # What a bare path finds is JSON already, so a large value is not walked again.
    is_path = _is_path(expression)

    def evaluate(names: dict[str, Json]) -> Json:
        context = template.new_context(names, shared=True)
        for _ in template.root_render_func(context):
            pass
        value = context.vars["_result"]
        return value if is_path and type(value) in (dict, list) else plain(value)

    return evaluate


def _is_path(expression: nodes.Node) -> bool:
    while isinstance(expression, nodes.Getattr | nodes.Getitem):
        expression = expression.node
    return isinstance(expression, nodes.Name)
