"""Slack's markup, blocks and attachments, read as plain text."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Json = Mapping[str, Any]

_TAG = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_PERSON = re.compile(r"<@(\w+)(?:\|([^<>]*))?>")
_EVERYONE = re.compile(r"<!(?:here|channel|everyone)\b")


def mentioned(markup: str) -> dict[str, str]:
    """Names by id, where Slack gives a name. Literal angle brackets are escaped, so none is forged."""
    return dict(_PERSON.findall(markup))


def mentions_everyone(markup: str) -> bool:
    return _EVERYONE.search(markup) is not None


def readable(markup: str, without: str = "") -> str:
    """`without` is the id of someone whose mentions are left out."""
    if "<" in markup:
        markup = _TAG.sub(lambda tag: _tag(tag[1], tag[2], without), markup)
    return markup.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def full_markup(message: Json) -> str:
    """A message's text, and what only its blocks and attachments say, as with alerts and forwards."""
    text: str = message.get("text") or ""
    # The rich text of a person's message repeats its text.
    blocks = [b for b in message.get("blocks") or () if not text or b.get("type") != "rich_text"]
    if not blocks and not message.get("attachments"):
        return text
    lines = [text, *_block_lines(blocks)]
    for attachment in message.get("attachments") or ():
        lines += _attachment_lines(attachment)
    return "\n".join(dict.fromkeys(filter(None, lines)))


def is_forward(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def gist(markup: str) -> str:
    """What survives Slack's rewriting of a post, which names emoji, marks up addresses and joins lines."""
    return re.sub(r":[a-z0-9_+-]+:|\W", "", readable(markup))


def _tag(target: str, label: str | None, without: str) -> str:
    match target[:1]:
        case "@":
            return "" if target[1:] == without else target
        case "#":
            return f"#{label}" if label else target
        case "!":
            return label or f"@{target[1:]}"
        case _ if not label:
            return target
        case _ if target.partition(":")[2].removeprefix("//") == label or target == label:
            return label
    return f"[{label}]({target})"


def _attachment_lines(attachment: Json) -> list[str]:
    if "from_url" in attachment and not is_forward(attachment):
        return []  # A link's preview is the site's text, not the author's.
    lines = [attachment.get(key) for key in ("pretext", "author_name", "title", "text")]
    lines += [
        f"{field.get('title', '')}: {field.get('value', '')}" for field in attachment.get("fields") or ()
    ]
    lines += _block_lines(attachment.get("blocks"))
    said = [line for line in lines if line] or [attachment.get("fallback") or ""]
    return ["> " + line.replace("\n", "\n> ") for line in said] if is_forward(attachment) else said


def _block_lines(node: Any) -> Iterator[str]:
    match node:
        case {"type": "actions"}:
            return
        case {"type": "rich_text_section" | "rich_text_quote" | "rich_text_preformatted", "elements": spans}:
            yield "".join(map(_span, spans))
        case {"text": str(text)}:
            yield text
        case dict():
            for key in ("title", "text", "fields", "elements", "rows"):
                yield from _block_lines(node.get(key))
        case list():
            for child in node:
                yield from _block_lines(child)


def _span(span: Json) -> str:
    if "user_id" in span:
        return f"<@{span['user_id']}>"
    text: str = span.get("text") or span.get("url") or ""
    return text.replace("&", "&amp;").replace("<", "&lt;")
