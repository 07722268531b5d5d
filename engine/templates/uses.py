"""How a template uses a name."""

from collections.abc import Iterator

from jinja2 import nodes

from ..errors import Location
from .analysis import parse_template, sole_expression


def uses_of(name: str, source: str, *, into_text: bool) -> Iterator[tuple[Location, bool]]:
    """Each path under `name` that it reads, and whether that is only written into text.

    `into_text` says whether the template's own result is. Raises TemplateError if it does not parse.
    """
    if name not in source:
        return
    tree = parse_template(source)
    pending: list[tuple[nodes.Node, bool]] = [(sole_expression(tree) or tree, into_text)]
    while pending:
        node, is_text = pending.pop()
        if (path := _path_under(name, node)) is not None:
            yield path, is_text
        else:
            writes = isinstance(node, nodes.Output | nodes.Concat)
            writes = writes or (isinstance(node, nodes.Filter) and node.name == "string")
            pending.extend((child, writes) for child in node.iter_child_nodes())


def _path_under(name: str, node: nodes.Node) -> Location | None:
    path: Location = ()
    while True:
        match node:
            case nodes.Getattr(attr=key) | nodes.Getitem(arg=nodes.Const(value=key)):
                path, node = (key, *path), node.node
            case nodes.Name() if node.name == name:
                return path
            case _:
                return None
