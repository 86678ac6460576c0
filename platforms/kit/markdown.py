"""Markdown work that every service needs: cutting a reply into parts, and tables as plain text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

# Deeper emphasis is shown as it was typed, since whatever walks the tree recurses.
_MAX_EMPHASIS = 10
# Padding and links may make a table this many times as long as it was written, and no more.
_MAX_TABLE_GROWTH = 8
_MAX_CELL_CHARS = 4000
_MAX_LAZY_LINES = 10
_SCHEME = re.compile(r"(?<![a-z])https?$")
_AFTER_SCHEME = re.compile(r"://\w[\w.~:/?#@!$&'()*+,;=%-]{0,2000}", re.ASCII)


def _flatten_emphasis(tokens: Sequence[Token]) -> None:
    depth = 0
    for token in tokens:
        _flatten_emphasis(token.children or ())
        if token.tag in ("em", "strong", "s"):
            too_deep = depth + max(token.nesting, 0) > _MAX_EMPHASIS
            depth += token.nesting
            if too_deep:
                token.type, token.content, token.nesting = "text", token.markup, 0


def _is_too_short_for_a_row(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Ends a table. Missing cells are filled in, so one letter under 1,000 columns would cost 1,000 cells."""
    if not silent or state.parentType != "table" or state.tokens[-1].type not in ("tr_close", "thead_close"):
        return False
    # A cell is three tokens.
    row = takewhile(lambda token: token.type != "tr_open", reversed(state.tokens))
    return sum(1 for _ in row) // 3 > state.eMarks[line] - state.bMarks[line] + 2


def _is_too_late_to_be_quoted(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Ends a quote at a line without `>`. Else each quote would look ahead to the next blank line."""
    return silent and state.parentType == "blockquote" and line - state.line > _MAX_LAZY_LINES


def _bare_address(state: StateInline, silent: bool) -> bool:
    """Makes a link of it, so that `__init__` in it is not taken for emphasis. Text is cut at the colon."""
    scheme = (
        _SCHEME.search(state.pending[-6:]) if state.src[state.pos] == ":" and not state.linkLevel else None
    )
    rest = _AFTER_SCHEME.match(state.src, state.pos, state.posMax) if scheme and not silent else None
    if not (scheme and rest):
        return False
    tail = rest[0].rstrip(".,:;!?*~'")
    while tail.endswith(")") and tail.count(")") > tail.count("("):
        tail = tail[:-1].rstrip(".,:;!?*~'")
    tail = tail if "__" in tail.rstrip("_") else tail.rstrip("_")
    state.pending, state.pos = state.pending.removesuffix(scheme[0]), state.pos + len(tail)
    state.push("link_open", "a", 1).attrs = {"href": scheme[0] + tail}
    state.push("text", "", 0).content = scheme[0] + tail
    state.push("link_close", "a", -1)
    return True


def _parser(*without: str) -> MarkdownIt:
    # HTML is off, so that tags in a reply are text like any other.
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(without)
    for rule in (_is_too_short_for_a_row, _is_too_late_to_be_quoted):
        parser.block.ruler.push(rule.__name__, rule, {"alt": ["blockquote"]})
    parser.inline.ruler.after("text", "bare_address", _bare_address)
    parser.core.ruler.push("flat_emphasis", lambda state: _flatten_emphasis(state.tokens))
    return parser


PARSER = _parser()
# For finding code, lists and tables. Nearly all of the cost of parsing lies within their lines.
BLOCKS = _parser("inline")
# `[1]: https://...` defines a link and shows nothing. But its use may be in another part, or nowhere.
_KEEPS_DEFINITIONS = _parser("reference")


@dataclass(frozen=True, slots=True)
class _Block:
    """Code or a table. Cut inside, it needs `closer` to end one part and `opener` to start the next."""

    start: int
    end: int
    opener: str
    closer: str


def split(markdown: str, limit: int, size: Callable[[str], int] = len) -> list[str]:
    """Parts of at most `limit` characters, each with `size(part) <= limit`.

    It cuts between paragraphs where it can, then between lines, then between words. Code and tables
    stay whole if they fit in one part. Otherwise each part gets its own fence, or the table's header.
    """

    def measure(text: str) -> int:
        return len(text) if len(text) > limit else max(len(text), size(text))

    parts = []
    rest = _unix_lines(markdown).strip("\n").rstrip()
    while rest and measure(rest) > limit:
        part, rest = _take(rest, limit, measure)
        parts.append(part)
    return [part for part in (*parts, rest) if part.strip()]


def tree(markdown: str) -> SyntaxTreeNode:
    """For a service that cannot show Markdown: every word is in it, and tables are code."""
    return SyntaxTreeNode(_KEEPS_DEFINITIONS.parse(align_tables(markdown)))


def align_tables(markdown: str) -> str:
    """Each table becomes a code block with aligned columns."""
    if "|" not in markdown:
        return markdown
    text = _unix_lines(markdown)
    lines = text.split("\n")
    found: dict[str, Any] = {}
    tables = [node for node in SyntaxTreeNode(BLOCKS.parse(text, found)).walk() if node.type == "table"]
    # Each use of a defined link repeats its address.
    longest = max((len(link["href"]) for link in found.get("references", {}).values()), default=0)
    links = found if longest * text.count("]") <= _MAX_TABLE_GROWTH * len(text) else {}
    for table in reversed(tables):
        first, last = table.map or (0, 0)
        rows = [
            [_cell_text(cell.children[0].content, links) for cell in row.children]
            for half in table.children
            for row in half.children
        ]
        margin = _margin(lines[first + 1])
        lines[first:last] = [margin + line for line in ("```", *_aligned(rows), "```")]
    return "\n".join(lines)


def _cell_text(source: str, links: dict[str, Any]) -> str:
    if len(source) > _MAX_CELL_CHARS or not source:
        return source
    return plain_text(SyntaxTreeNode(PARSER.parseInline(source, links)))


def plain_text(node: SyntaxTreeNode) -> str:
    """The words of inline Markdown, with each link's address after its label."""
    if not node.children:
        return " " if node.type.endswith("break") else node.content if node.token else ""
    text = "".join(map(plain_text, node.children))
    if node.type == "link" and node.attrs["href"] != text:
        return f"{text} ({node.attrs['href']})"
    return text


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    if len(rows) * sum(widths[:-1]) > _MAX_TABLE_GROWTH * sum(len(cell) + 3 for row in rows for cell in row):
        widths = [1] * len(widths)
    for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
        # The last cell needs no padding.
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, [*widths[:-1], 0], strict=True)
        )
        yield " | ".join(cells).rstrip()


def _take(text: str, limit: int, measure: Callable[[str], int]) -> tuple[str, str]:
    # An opener that fills a part would be repeated for ever.
    blocks = [b for b in _blocks(text[: 2 * limit]) if measure(2 * (b.opener + b.closer)) <= limit]

    def around(cut: int) -> _Block | None:
        return next((block for block in blocks if block.start < cut < block.end), None)

    def head(cut: int) -> str:
        block = around(cut)
        return text[:cut].removesuffix("\n") + block.closer if block else text[:cut].rstrip()

    cut = _boundary(text, min(len(text), limit))
    while cut > 1 and (measured := measure(head(cut))) > limit:
        # Shrink in proportion to the excess, since measuring may mean rendering.
        share = min(max(limit / measured, 0.5), 0.95)
        cut = _boundary(text, int(cut * share))
    block = around(cut)
    if block is None:
        return head(cut), text[cut:].lstrip("\n")
    body = block.start + len(block.opener)
    if block.start and (cut <= body or measure(text[block.start : block.end]) <= limit):
        return text[: block.start].rstrip(), text[block.start :]
    if text[cut : block.end].strip() == block.closer.strip():
        return head(cut), text[block.end :].lstrip("\n")
    return head(cut), (block.opener if cut > body else "") + text[cut:]


def _boundary(text: str, room: int) -> int:
    for mark in ("\n\n", "\n", ". ", "。", " "):
        if (found := text.rfind(mark, room // 2, room)) >= 0:
            return found + len(mark)
    return max(room, 1)


def _blocks(text: str) -> Iterator[_Block]:
    lines = [f"{line}\n" for line in text.split("\n")]
    offsets = [0, *accumulate(map(len, lines))]
    for token in BLOCKS.parse(text):
        if token.type in ("fence", "table_open") and token.map:
            first, last = token.map
            start, end = offsets[first], offsets[last] - 1
            if token.type == "table_open":
                yield _Block(start, end, lines[first] + lines[first + 1], "")
            else:
                margin = re.sub(r"[^>\s]", " ", lines[first].partition(token.markup)[0])
                yield _Block(start, end, lines[first], f"\n{margin}{token.markup}")


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" >"))]


def _unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
