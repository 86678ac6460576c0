"""Markdown as plain text, which is all that LINE shows."""

from textwrap import indent

from markdown_it.tree import SyntaxTreeNode

from ..kit import markdown
from ..port import Post

# LINE takes 5,000 UTF-16 units from any client. The rest is room for the asker's name.
MAX_UNITS = 4800
_MAX_NAME_CHARS = 60


def split(reply: str) -> list[str]:
    return markdown.split(reply, MAX_UNITS, lambda part: len(plain(part).encode("utf-16-le", "replace")) // 2)


def text_of(post: Post) -> str:
    """chatmux can neither quote nor mention, so an answer in a group begins with its asker's name."""
    text, target = plain(post.text) or post.text.strip(), post.target
    if text and target.person and target.person.name and not target.direct:
        return f"@{' '.join(target.person.name.split())[:_MAX_NAME_CHARS]}\n{text}"
    return text


def plain(source: str) -> str:
    return "\n\n".join(map(_block, markdown.tree(source).children)).strip("\n")


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "paragraph" | "heading":
            return _inline(node.children[0])
        case "bullet_list" | "ordered_list":
            first = int(node.attrs.get("start", 1))
            return "\n".join(
                _item(item, "• " if node.type == "bullet_list" else f"{number}. ")
                for number, item in enumerate(node.children, first)
            )
        case "blockquote":
            return indent("\n\n".join(map(_block, node.children)), "> ")
        case "hr":
            return "———"
    return node.content.removesuffix("\n")


def _item(item: SyntaxTreeNode, marker: str) -> str:
    return marker + indent("\n".join(map(_block, item.children)), " " * len(marker))[len(marker) :]


def _inline(node: SyntaxTreeNode) -> str:
    if node.type.endswith("break"):
        return "\n"
    words = "".join(map(_inline, node.children)) if node.children else node.content if node.token else ""
    if node.type == "s":
        return f"~{words}~"  # Without the marks, what was struck out would seem to stand.
    if address := node.attrs.get("href") or node.attrs.get("src"):
        # The spaces keep the brackets out of the link that LINE makes.
        return (
            f"{words} ( {address} )"
            if words and node.markup != "autolink" and words != address
            else words or str(address)
        )
    return words
