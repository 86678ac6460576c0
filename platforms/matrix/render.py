"""Untrusted Markdown as the content of a Matrix message: safe HTML, which pings nobody and loads nothing."""

import json
import re
from html import escape

from markdown_it.tree import SyntaxTreeNode

from ..kit import markdown, pings
from ..port import Person, Post
from .api import Json

# An event may be 65,536 bytes, and encryption adds a third.
MAX_CONTENT_BYTES = 40_000

_MAX_FALLBACK_CHARS = 500
_ROOM = re.compile("@(?=room(?![a-z0-9]))", re.IGNORECASE)
# Clients show a link to a person as a mention, and other bots take it for one.
_PILL = re.compile(r"https?://matrix\.to/#/(@|%40)", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#-]{1,40}")


def split(text: str, max_chars: int) -> list[str]:
    def size(part: str) -> int:
        return len(json.dumps(content(part), ensure_ascii=False).encode()) * max_chars // MAX_CONTENT_BYTES

    return markdown.split(text, max_chars, size)


def content(text: str, greeted: Person | None = None) -> Json:
    """`greeted` is named first, for an answer that nothing else ties to its question."""
    body, markup = defused(text), "".join(map(_html, markdown.tree(text).children))
    if markup.startswith("<p>") and markup.endswith("</p>") and markup.count("<p>") == 1:
        markup = markup[len("<p>") : -len("</p>")]
    if greeted:
        body = f"{_name(greeted)}: {body}"
        markup = f"{_pill(greeted)}: {markup}"
    return {
        "msgtype": "m.text",
        "body": body,
        "format": "org.matrix.custom.html",
        "formatted_body": markup,
        # Once this is present, servers and clients look for no names in the words.
        "m.mentions": {},
    }


def of_post(post: Post, greeted: Person | None) -> Json:
    marked, fill = pings.mark(post)
    made = content(marked, greeted)
    pinged = {"user_ids": [ping.person.id for ping in post.pings]} if post.pings else {}
    return made | {
        "body": fill(made["body"], _name),
        "formatted_body": fill(made["formatted_body"], _pill),
        "m.mentions": pinged,
    }


def _name(person: Person) -> str:
    return defused(person.name or person.id)


def _pill(person: Person) -> str:
    return f'<a href="https://matrix.to/#/{escape(person.id)}">{escape(_name(person))}</a>'


def edit(new: Json, original: str) -> Json:
    """The copy for clients that know no edits is cut short, so that the event has room for the text."""
    return {
        "msgtype": "m.text",
        "body": f"* {new['body'][:_MAX_FALLBACK_CHARS]}",
        "m.mentions": {},
        "m.new_content": new,
        "m.relates_to": {"rel_type": "m.replace", "event_id": original},
    }


def defused(text: str) -> str:
    """Older servers and clients notify everyone of a body that has `@room`, also inside code."""
    return _ROOM.sub("@\u2060", text)


def _html(node: SyntaxTreeNode) -> str:
    inner = "".join(map(_html, node.children))
    match node.type:
        case "text":
            return escape(defused(node.content), quote=False)
        case "softbreak" | "hardbreak":
            return "<br>"
        case "hr":
            return "<hr>"
        case "code_inline":
            return f"<code>{escape(node.content, quote=False)}</code>"
        case "fence" | "code_block":
            language = _LANGUAGE.match(node.info.strip())
            kind = f' class="language-{language[0]}"' if language else ""
            return f"<pre><code{kind}>{escape(node.content, quote=False)}</code></pre>"
        case "link" | "image":
            return _link(str(node.attrs.get("href") or node.attrs.get("src", "")), inner)
        case "ordered_list" if "start" in node.attrs:
            return f'<ol start="{int(node.attrs["start"])}">{inner}</ol>'
        case "s":
            return f"<del>{inner}</del>"
    return f"<{node.tag}>{inner}</{node.tag}>" if node.tag and not node.hidden else inner


def _link(address: str, label: str) -> str:
    shown = escape(defused(address))
    if address.lower().startswith(("https://", "http://", "mailto:")) and not _PILL.match(address):
        return f'<a href="{escape(address)}">{label or shown}</a>'
    return label if label == shown else f"{label} ({shown})"
