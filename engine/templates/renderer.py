"""`TemplateRenderer`: fills templates from a step's names, once. Data is never rendered again."""

from collections.abc import Callable, Mapping

from jinja2 import UndefinedError, nodes

from ..caching import cached_by_size
from ..errors import StepError, TemplateError
from ..jsondata import Json, as_text, check_size, with_texts
from ..processor_time import TOO_SLOW, OutOfTime, watched
from .analysis import is_template, parse_template, sole_expression
from .filters import plain
from .memory import HELD, Held, built
from .sandbox import SANDBOX, adjusted

Names = Mapping[str, Json]
_GLOBALS = {**SANDBOX.globals, "null": None}


class TemplateRenderer:
    def __init__(self, names: Names, held: Held | None = None) -> None:
        self.held = held or Held()
        self._names = {**_GLOBALS, **names}

    def render(self, data: Json) -> Json:
        """Renders every string among the values of `data`. A string that is one placeholder keeps its type."""
        if isinstance(data, str) and not is_template(data):
            return data
        outer = HELD.set(self.held)
        try:
            return watched(lambda: with_texts(data, self._render_text))
        except OutOfTime:
            message = f"cannot render {_excerpt(as_text(data))}: {TOO_SLOW}. Do this work in a script"
            raise TemplateError(message, retry=False) from None
        finally:
            HELD.reset(outer)
            self.held.end_rendering()

    def _render_text(self, source: str) -> Json:
        if not is_template(source):
            return source
        try:
            return built([_compile(source)(self._names)])
        except Exception as error:
            if isinstance(error, StepError) and not isinstance(error, TemplateError):
                raise
            has_no_remedy = isinstance(error, UndefinedError) and not str(error).startswith("the secret ")
            hint = ". Guard it with `| default(...)` if it may be absent" if has_no_remedy else ""
            raise TemplateError(f"cannot render {_excerpt(source)}: {str(error).rstrip('.')}{hint}") from None


def _excerpt(source: str) -> str:
    return repr(source if len(source) <= 120 else f"{source[:117]}...")


@cached_by_size(each=4096, per_unit=16)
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
