"""Slack's markup, blocks and attachments, read as plain text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..kit import commands, salvage

Json = Mapping[str, Any]

_TAG = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_PERSON = re.compile(r"<@(\w+)(?:\|([^<>]*))?>")
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]*+:[^\s:]")
_WORDLESS = ("divider", "rich_text")
_UNSEEN = ("value", "confirm", "emoji", "verbatim")
_EVERYONE = re.compile(r"<!(?:here|channel|everyone)\b")


def mentioned(markup: str) -> dict[str, str]:
    """Names by id, where Slack gives a name. Literal angle brackets are escaped, so none is forged."""
    return dict(_PERSON.findall(markup))


def mentions_everyone(markup: str) -> bool:
    return _EVERYONE.search(markup) is not None


def readable(markup: str, us: str = "", our_name: str = "") -> str:
    def replaced(tag: re.Match[str]) -> str:
        if us and tag[1] == f"@{us}":
            return commands.our_mention(markup[: min(tag.start(), 100)].replace(f"<@{us}>", ""), our_name)
        return _tag(tag[1], tag[2])

    if "<" in markup:
        markup = _TAG.sub(replaced, markup)
    return markup.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def full_markup(message: Json) -> str:
    """A message's text, and what only its blocks and attachments say, as with alerts and forwards."""
    text: str = message.get("text") or ""
    # The rich text of a person's message repeats its text.
    blocks = [b for b in message.get("blocks") or () if not text or b.get("type") != "rich_text"]
    if not blocks and not message.get("attachments"):
        return text
    lines = list(_block_lines(blocks))
    for attachment in message.get("attachments") or ():
        lines += _attachment_lines(attachment)
    # An app's text is often a copy of a block, for notifications.
    return "\n".join(filter(None, lines if text in lines else [text, *lines]))


def unread_parts(message: Json) -> tuple[str, ...]:
    """What people see of it and we cannot."""
    hidden = [file for file in message.get("files") or () if file.get("mode") == "hidden_by_limit"]
    blocks = [
        b for b in message.get("blocks") or () if b.get("type") not in _WORDLESS and not any(_block_lines(b))
    ]
    return (
        *("a file that Slack's plan hides" for _ in hidden),
        *("a block that has no text" for _ in blocks),
    )


def is_forward(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def gist(markup: str) -> str:
    """What survives Slack's rewriting of a post, which names emoji, marks up addresses and joins lines."""
    return re.sub(r":[a-z0-9_+-]+:|\W", "", readable(markup))


def _tag(target: str, label: str | None) -> str:
    match target[:1]:
        case "@":
            return target
        case "#":
            return f"#{label}" if label else target
        case "!":
            return label or f"@{target[1:]}"
        case _ if not label:
            # A Markdown block comes unescaped, and `List<int>` is no link.
            return target if _ADDRESS.match(target) else f"<{target}>"
        case _ if target.partition(":")[2].removeprefix("//") == label or target == label:
            return label
    return f"[{label}]({target})"


def _attachment_lines(attachment: Json) -> list[str]:
    if "from_url" in attachment and not (is_forward(attachment) or attachment.get("is_app_unfurl")):
        return []  # A link's preview is the site's text, not the author's.
    lines = [
        attachment.get("pretext"),
        attachment.get("author_name"),
        _linked(attachment.get("title") or "", attachment.get("title_link")),
        attachment.get("text"),
        *(f"{each.get('title') or ''}: {each.get('value', '')}" for each in attachment.get("fields") or ()),
        *_block_lines([attachment.get("blocks"), attachment.get("actions")]),
        _linked("picture", attachment.get("image_url")) if attachment.get("image_url") else None,
    ]
    if not attachment.get("text"):
        lines += _block_lines(
            [each["message"].get("blocks") for each in attachment.get("message_blocks") or ()]
        )
    said = [line for line in lines if line] or [attachment.get("fallback") or ""]
    said += filter(None, [attachment.get("footer")])
    return ["> " + line.replace("\n", "\n> ") for line in said] if is_forward(attachment) else said


def _block_lines(node: Any) -> Iterator[str]:
    match node:
        case list():
            for child in node:
                yield from _block_lines(child)
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted", "elements": spans}:
            yield "".join(map(_span, spans))
        case {"rows": list(rows)}:
            yield from _block_lines(node.get("caption"))
            yield from (" | ".join(" ".join(_block_lines(cell)) for cell in row) for row in rows)
        case {"type": "raw_number"}:
            yield _escaped(str(node.get("text") or node.get("value", "")))
        case {"type": "raw_text", "text": str(text)}:
            yield _escaped(text)
        case {"type": "button"}:
            label = " ".join(_block_lines(node.get("text")))
            yield _linked(label, node["url"]) if node.get("url") else f"[button: {label}]"
        case {"type": "image"}:
            yield _linked(f"picture: {node.get('alt_text', '')}", node.get("image_url"))
        case {"type": "mrkdwn" | "plain_text" | "markdown", "text": str(text)} | str(text):
            yield text
        case {"type": "section" | "context" | "header" | "actions" | "rich_text" | "rich_text_list"}:
            yield from _block_lines([node.get(key) for key in ("text", "fields", "elements", "accessory")])
        case dict():
            yield from salvage.words(node, _UNSEEN)


def _span(span: Json) -> str:
    match span:
        case {"user_id": person}:
            return f"<@{person}>"
        case {"type": "channel", "channel_id": channel}:
            return f"<#{channel}>"
        case {"type": "emoji", "name": name}:
            return f":{name}:"
        case {"type": "broadcast" | "usergroup"}:
            return f"@{span.get('range') or span.get('usergroup_id')}"
        case {"url": str(url)}:
            return _linked(span.get("text") or "", url)
        case {"text": str(text)}:
            return _escaped(text)
    return _escaped(span.get("fallback") or " ".join(salvage.words(span)))


def _linked(label: str, url: str | None) -> str:
    return f"[{label}]({_escaped(url)})" if url and label and label != url else _escaped(url or "") or label


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;")
