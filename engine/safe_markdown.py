"""A prompt as Markdown in which only the author's text is Markdown.

No way of escaping works in every place: a backslash is literal in code, and an indent opens a block. So the author's
text is parsed with a word in place of each piece of data, and written out anew with the data escaped for its place.
"""

import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_WORD = "zqdata7c1f"
_STAND_IN = re.compile(f"{_WORD}([0-9]+)z")
_LONGEST_PARSED = 100_000
# Also what begins a bare address, inside which a backslash would show.
_SPECIAL = re.compile(r"[\\`*_\[\]<>&|~#@]|:(?=//)|(?<=www)\.|!\Z", re.IGNORECASE)
_OPENS_A_BLOCK = re.compile(r"^(?:[0-9]+(?=[.)])|(?=[-+=:]))", re.MULTILINE)
_INDENT = re.compile(r"^[ \t]+", re.MULTILINE)
_ALIGNED = {"text-align:left": ":--", "text-align:right": "--:", "text-align:center": ":-:"}


def safe_markdown(pieces: Sequence[str]) -> str:
    """`pieces` begins with the author's text, which takes turns with data."""
    if not any(pieces[1::2]):
        return "".join(pieces)
    source = "".join(f"{_WORD}{at}z" if at % 2 and piece else piece for at, piece in enumerate(pieces))
    if len(source) <= _LONGEST_PARSED and not any(_WORD in piece for piece in pieces[::2]):
        writer = _Writer(pieces)
        written = writer.blocks(Node(_PARSER.parse(source)).children)
        if writer.placed == {at for at, piece in enumerate(pieces) if at % 2 and piece}:
            return written
    # Markdown would drop some of the data, as it drops a cell past a table's last column.
    return _fence(_with_newlines("".join(pieces)))


class _Writer:
    def __init__(self, pieces: Sequence[str]) -> None:
        self._pieces = pieces
        self.placed: set[int] = set()

    def blocks(self, nodes: Iterable[Node], between: str = "\n\n") -> str:
        return between.join(map(self._block, nodes))

    def _block(self, node: Node) -> str:
        match node.type:
            case "paragraph":
                return self._paragraph(node.children[0].children)
            case "heading":
                return f"{'#' * int(node.tag[1])} {self._line(node)}"
            case "fence" | "code_block":
                return _fence(self._filled(node.content.removesuffix("\n")), _STAND_IN.sub("", node.info))
            case "blockquote":
                return _prefixed(self.blocks(node.children), "> ", "> ")
            case "bullet_list" | "ordered_list":
                return self._list(node)
            case "table":
                rows = [row.children for section in node.children for row in section.children]
                cells = [[self._line(cell) for cell in row] for row in rows]
                cells.insert(1, [_ALIGNED.get(str(cell.attrs.get("style")), "---") for cell in rows[0]])
                return "\n".join(f"| {' | '.join(row)} |" for row in cells)
        return "___"

    def _list(self, node: Node) -> str:
        is_tight = all(inner.hidden for item in node.children for inner in item.children if inner.type == "paragraph")
        between = "\n" if is_tight else "\n\n"
        markers = (f"{item.info}{item.markup} " for item in node.children)
        return between.join(
            _prefixed(self.blocks(item.children, between), marker, " " * len(marker))
            for item, marker in zip(node.children, markers, strict=True)
        )

    def _paragraph(self, nodes: list[Node]) -> str:
        """Several lines of data that stand on a line of their own become a block."""
        blocks, start = [], 0
        for at, node in enumerate(nodes):
            neighbours = nodes[max(at - 1, 0) : at] + nodes[at + 1 : at + 2]
            is_alone = node.type == "text" and all(one.type.endswith("break") for one in neighbours)
            if is_alone and _STAND_IN.fullmatch(node.content) and "\n" in (data := self._filled(node.content)).strip():
                blocks += [self._lines(nodes[start : max(at - 1, start)]), _fence(data)]
                start = at + 2
        return "\n\n".join(filter(None, [*blocks, self._lines(nodes[start:])]))

    def _lines(self, nodes: list[Node]) -> str:
        text = _INDENT.sub(lambda found: _unbreakable(found[0]), self._inline(nodes))
        lines = (line.rstrip(" ") for line in text.split("\n"))
        return _OPENS_A_BLOCK.sub(lambda found: f"{found[0]}\\", "\n".join(lines))

    def _line(self, holder: Node) -> str:
        return self._inline(holder.children[0].children, in_one_line=True)

    def _inline(self, nodes: Iterable[Node], *, in_one_line: bool = False) -> str:
        return "".join(self._span(node, in_one_line) for node in nodes)

    def _span(self, node: Node, in_one_line: bool) -> str:
        match node.type:
            case "softbreak" | "hardbreak":
                return "&#10;" if in_one_line else "\n"
            case "em" | "strong" | "s":
                return f"{node.markup}{self._inline(node.children, in_one_line=in_one_line)}{node.markup}"
            case "link" | "image":
                return self._link(node, self._inline(node.children, in_one_line=in_one_line))
        text = self._filled(node.content)
        if node.type != "code_inline" or "\n" in text or (in_one_line and "|" in text):
            return _escaped(text)
        ticks, margin = _ticks(text, 1), " " if text.strip(" ") and text.strip("` ") != text else ""
        return f"{ticks}{margin}{text}{margin}{ticks}"

    def _link(self, node: Node, label: str) -> str:
        written = str(node.attrs["href" if node.type == "link" else "src"])
        # Data that continues the author's address must not be able to lead to another host.
        safe = "/:?#@&=+,;%()" if _STAND_IN.match(written) else "/"
        address = _STAND_IN.sub(lambda found: quote(self._filled(found[0]).strip(), safe), written)
        if not _PARSER.validateLink(address):
            return f"{label} ({_escaped(self._filled(written))})"
        title = _escaped(self._filled(str(node.attrs.get("title", "")))).replace('"', '\\"')
        target = re.sub(r"[()]|&(?=#?\w+;)", r"\\\g<0>", address) + (f' "{title}"' if title else "")
        return f"{'!' if node.type == 'image' else ''}[{label}]({target})"

    def _filled(self, text: str) -> str:
        def data(found: re.Match[str]) -> str:
            self.placed.add(at := int(found[1]))
            return _with_newlines(self._pieces[at])

        return _STAND_IN.sub(data, text)


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _escaped(text: str) -> str:
    """A newline is written as a character, which cannot end a cell, a heading or a quote."""
    first, *lines = _SPECIAL.sub(r"\\\g<0>", text).split("\n")
    return "&#10;".join((first, *(_INDENT.sub(lambda found: _unbreakable(found[0]), line) for line in lines)))


def _unbreakable(indent: str) -> str:
    return "&nbsp;" * len(indent.expandtabs(4))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fence(text: str, info: str = "") -> str:
    ticks, body = _ticks(text, 3), text.removesuffix("\n")
    return f"{ticks}{info.replace('`', '')}\n{body}\n{ticks}"


def _prefixed(text: str, first: str, others: str) -> str:
    return first + text.replace("\n", f"\n{others}")
