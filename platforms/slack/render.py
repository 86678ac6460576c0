"""Untrusted Markdown as Slack posts. Slack pings through `<...>` alone, and only web links get those."""

import re

from markdown_it.tree import SyntaxTreeNode

from ..kit import markdown

# An update takes 4,000 bytes, and an answer may hold six mentions.
PART_BYTES = 3900

_MARKS = {"strong": "*", "em": "_", "s": "~"}
_GAP = "\u200b"


def split(text: str) -> list[str]:
    return markdown.split(
        markdown.align_tables(text), PART_BYTES, lambda part: len(mrkdwn(part).encode(errors="replace"))
    )


def mrkdwn(text: str) -> str:
    return _blocks(markdown.tree(text), "\n\n") or escape(text)


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def without_bare_mentions(text: str) -> str:
    return re.sub(r"@(?=channel|here|everyone)", f"@{_GAP}", text)


def _blocks(parent: SyntaxTreeNode, between: str) -> str:
    return between.join(map(_block, parent.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            code = escape(node.content.removesuffix("\n")).replace("```", f"`{_GAP}`{_GAP}`")
            return f"```\n{code}\n```"
        case "heading":
            return f"*{_inline(node.children[0], in_bold=True)}*" if node.children[0].content else ""
        case "blockquote":
            return "> " + _blocks(node, "\n\n").replace("\n", "\n> ")
        case "bullet_list":
            return "\n".join(_item("•", item) for item in node.children)
        case "ordered_list":
            first = int(node.attrs.get("start", 1))
            return "\n".join(_item(f"{n}.", item) for n, item in enumerate(node.children, first))
        case "hr":
            return "———"
        case "inline":
            return _inline(node)
    return _blocks(node, "\n")


def _item(marker: str, item: SyntaxTreeNode) -> str:
    """Code keeps its own indentation, since Slack would show ours as part of it."""
    pieces = _blocks(item, "\n").split("```")
    pieces[::2] = [piece.replace("\n", "\n    ") for piece in pieces[::2]]
    return f"{marker} {'```'.join(pieces)}"


def _inline(parent: SyntaxTreeNode, in_bold: bool = False) -> str:
    text, after_mark = "", False
    for node in parent.children:
        span, is_mark = _span(node, in_bold), node.type in _MARKS
        # Slack styles only whole words, which Chinese and Japanese do not set apart.
        if (is_mark and text[-1:].isalnum()) or (after_mark and span[:1].isalnum()):
            text += _GAP
        text, after_mark = text + span, is_mark
    return text


def _span(node: SyntaxTreeNode, in_bold: bool) -> str:
    match node.type:
        case "strong" if in_bold:
            return _inline(node, in_bold)
        case "strong" | "em" | "s":
            return f"{_MARKS[node.type]}{_inline(node, in_bold)}{_MARKS[node.type]}"
        case "code_inline":
            return f"`{escape(node.content)}`"
        case "softbreak" | "hardbreak":
            return "\n"
        case "link" | "image":
            url = escape(str(node.attrs.get("href") or node.attrs.get("src", "")))
            label = escape("".join(map(markdown.plain_text, node.children)))
            if not url.startswith(("https://", "http://", "mailto:")):
                return f"{label} ({url})" if url else label
            return f"<{url}|{label}>" if label and label != url else f"<{url}>"
    return escape(node.content)
