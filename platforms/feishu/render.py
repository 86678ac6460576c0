"""From untrusted Markdown to the content of a message, which can ping nobody. Pure."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from markdown_it.tree import SyntaxTreeNode

from ..kit import markdown, pings
from ..port import ApprovalCard, Post, QuestionCard

MAX_CHARS = 8000
# Feishu takes requests of 30 KB. The rest is room for a mention, or for buttons.
MAX_BYTES = 24_000
MAX_OPTION_BYTES = 200
MAX_OPTIONS = 10

_PING = re.compile(r"<(?=\s*at\b)|@(?=_all|_user_)", re.IGNORECASE)
_TAG_OR_IMAGE = re.compile(r"<(?=/?[A-Za-z])|!(?=\[)")
_OPEN_ID = re.compile(r"ou_\w+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Content:
    kind: str
    body: dict[str, Any]

    def fields(self) -> dict[str, str]:
        return {"msg_type": self.kind, "content": json.dumps(self.body, ensure_ascii=False)}


def split(text: str) -> list[str]:
    def size(part: str) -> int:
        request = json.dumps(rich(part).fields(), ensure_ascii=False).encode(errors="replace")
        return len(request) * MAX_CHARS // MAX_BYTES

    return markdown.split(text, MAX_CHARS, size)


def of_post(post: Post, greet: str | None) -> Content:
    if post.live == "text":
        return streamed(post.text)
    people = [ping.person for ping in post.pings if _OPEN_ID.fullmatch(ping.person.id)]
    if post.card:
        return card(post.text, post.card, [person.id for person in people])
    marked, fill = pings.mark(
        replace(post, pings=tuple(ping for ping in post.pings if ping.person in people))
    )
    content = rich(marked, None if greet in [person.id for person in people] else greet)
    body = fill(json.dumps(content.body), lambda person: f'<at user_id=\\"{person.id}\\"></at>')
    return replace(content, body=json.loads(body))


def streamed(text: str) -> Content:
    """A card, since a plain post takes only 20 edits. Its Markdown knows more tags, and images."""
    element = {"tag": "markdown", "content": _TAG_OR_IMAGE.sub("\\g<0>\u2060", inert(text))}
    # Schema 2.0, as in the vendor's own streamed answers.
    body = {"schema": "2.0", "config": {"update_multi": True}, "body": {"elements": [element]}}
    return Content("interactive", body)


def rich(text: str, greet: str | None = None) -> Content:
    """`greet` is the open id of the one person to mention."""
    rows = [[{"tag": "md", "text": inert(piece)}] for piece in _pieces(text)]
    greeting = [[{"tag": "at", "user_id": greet}]] if greet else []
    return Content("post", {"zh_cn": {"content": greeting + rows}})


def plain(text: str, greet: str | None = None) -> Content:
    """For when Feishu refuses the Markdown."""
    greeting = f'<at user_id="{greet}"></at> ' if greet else ""
    return Content("text", {"text": greeting + inert(markdown.align_tables(text))})


def card(text: str, asking: ApprovalCard | QuestionCard | None, pinged: Sequence[str] = ()) -> Content:
    """All of it is plain text, so that what is approved is just what is shown."""
    elements: list[dict[str, Any]] = [{"tag": "div", "text": _label("\n".join(_paragraphs(text)))}]
    if pinged:
        calls = " ".join(f"<at id={person}></at>" for person in pinged)
        elements.append({"tag": "div", "text": {"tag": "lark_md", "content": calls}})
    if buttons := list(_buttons(asking)):
        elements.append({"tag": "action", "actions": buttons})
    # Without `update_multi`, a change would show only to the person who clicked.
    return Content("interactive", {"config": {"update_multi": True}, "elements": elements})


def inert(text: str) -> str:
    """An invisible joiner breaks up whatever Feishu would take for a mention."""
    return _PING.sub("\\g<0>\u2060", text)


def _pieces(text: str) -> list[str]:
    """Code gets a row of its own, since Feishu may swallow what follows it in the same one."""
    lines, cuts = re.split(r"\r\n?|\n", text), [0]
    for token in markdown.BLOCKS.parse(text):
        if token.type == "fence" and token.level == 0 and token.map:
            cuts += token.map
    pieces = ("\n".join(lines[start:end]) for start, end in zip(cuts, [*cuts[1:], len(lines)], strict=True))
    return [piece.strip("\n") for piece in pieces if piece.strip()]


def _paragraphs(text: str) -> Iterator[str]:
    marker = ""
    for token in markdown.PARSER.parse(markdown.align_tables(text)):
        if token.type == "list_item_open":
            marker = f"{token.info}{token.markup} "
        elif token.type in ("fence", "code_block"):
            yield token.content.rstrip("\n")
        elif token.type == "inline":
            parts = SyntaxTreeNode(token.children or []).children
            yield marker + "".join("\n" if "break" in p.type else markdown.plain_text(p) for p in parts)
            marker = ""


def _buttons(asking: ApprovalCard | QuestionCard | None) -> Iterator[dict[str, Any]]:
    if isinstance(asking, ApprovalCard):
        yield _button(asking.approve_label, "primary", approval=asking.id, verdict="approve")
        yield _button(asking.deny_label, "danger", approval=asking.id, verdict="deny")
    elif asking and len(asking.options) <= MAX_OPTIONS:
        # Without a button, an option can still be typed.
        for option in asking.options:
            if len(option.encode(errors="replace")) <= MAX_OPTION_BYTES:
                yield _button(option, "default", question=asking.id, answer=option)


def _button(label: str, style: str, **value: str) -> dict[str, Any]:
    return {"tag": "button", "text": _label(label), "type": style, "value": value}


def _label(text: str) -> dict[str, str]:
    return {"tag": "plain_text", "content": inert(text)}
