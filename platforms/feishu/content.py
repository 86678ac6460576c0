"""From a message's `content`, of whatever type, to its words and attachments. Pure."""

import json
import mimetypes
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..kit import commands, salvage
from ..kit.media import kind_of
from ..port import Attachment, MediaKind, Person

Json = Mapping[str, Any]

FORWARD = "[forwarded messages]"

_PLACEHOLDER = re.compile(r"(@_user_\d+|@_all(?![A-Za-z0-9_]))( ?)")
# For types that are only named: the label, and the keys that say more.
_SUMMARIES = {
    "folder": ("folder", ("file_name",)),
    "location": ("location", ("name", "latitude", "longitude")),
    "vote": ("poll", ("topic", "options")),
    "todo": ("task", ("summary",)),
    "calendar": ("calendar event", ("summary",)),
    "general_calendar": ("calendar event", ("summary",)),
    "share_calendar_event": ("calendar event", ("summary",)),
    "video_chat": ("video call", ("topic",)),
    "share_chat": ("shared chat", ()),
    "share_user": ("shared contact", ()),
    "hongbao": ("red packet", ()),
    "sticker": ("sticker", ()),
    "system": ("system notice", ()),
}
_CONTAINERS = ("body", "property", "elements", "columns", "actions", "extra", "fields")
# What a card's buttons would send back is not shown to people.
_HIDDEN_KEYS = ("value", "json_attachment", "card_schema", "element_id", "i18nContent", "i18n_content")


class Reader:
    """Reads one message. What it meets on the way is left in its attributes."""

    def __init__(self, message_id: str, mentioned: Mapping[str, Person]) -> None:
        self._message_id = message_id
        self._mentioned = mentioned
        self.attachments: list[Attachment] = []
        self.mentions_everyone = False
        self.unread: list[str] = []
        self._said = ""

    def read(self, kind: str, content: str) -> str:
        if kind == "merge_forward":  # Its content is a fixed phrase, and no JSON.
            return FORWARD
        try:
            return self._read(kind, json.loads(content)).strip()
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            self.unread.append("a message in a form that is not known")
            return "[a message that cannot be read]"

    def _read(self, kind: str, body: Json) -> str:
        match kind:
            case "text":
                return self._resolved(body["text"])
            case "post":
                return self._post(body)
            case "image":
                return self._attach(body["image_key"], "image", source="image")
            case "audio":
                return self._attach(body["file_key"], "voice", "voice.ogg")
            case "media":
                return self._attach(body["file_key"], "video", body.get("file_name") or "video.mp4")
            case "file":
                return self._attach(body["file_key"], "file", body.get("file_name", ""))
            case "interactive":
                card = json.loads(body["json_card"]) if "json_card" in body else body
                return self._resolved("\n".join(["[card]", *self._card(card)]))
        label, keys = _SUMMARIES.get(kind, ("a message of an unknown type", None))
        details = ", ".join(salvage.words(body if keys is None else [body.get(key) for key in keys]))
        if kind == "folder" or (keys is None and not details):
            self.unread.append("a folder's files" if keys else "a message of an unknown type")
        return f"[{label}: {details}]" if details else f"[{label}]"

    def _post(self, body: Json) -> str:
        # It may lie under a locale's key.
        post = body if body.keys() & {"content", "files"} else next(iter(body.values()), {})
        rows = [post.get("title") or ""]
        for row in post.get("content", ()) if "files" in post else post["content"]:
            rows.append("")
            for node in row:
                self._said = self._said or "".join(rows[-2:]).strip()
                try:
                    rows[-1] += self._node(node)
                except (AttributeError, KeyError, TypeError):
                    self.unread.append("a part in a form that is not known")
        for file in post.get("files") or body.get("files") or ():
            if file.get("is_folder"):
                self.unread.append("a folder's files")
                rows.append(f"[folder: {file.get('file_name', '')}]")
            else:
                self._attach(file["file_key"], "file", file.get("file_name", ""))
        return "\n".join(rows)

    def _card(self, node: Any) -> Iterator[str]:
        """A card's lines, in any of its several layouts."""
        match node:
            case list():
                yield from (line for child in node for line in self._card(child))
            case {"columns": list(columns), "rows": list(rows)}:
                yield " | ".join(
                    each.get("displayName") or each.get("display_name") or each["name"] for each in columns
                )
                for row in rows:
                    cells = (salvage.words(row.get(column["name"]), _HIDDEN_KEYS) for column in columns)
                    yield " | ".join(" ".join(cell) for cell in cells)
            case {"tag": "img" | "image"}:
                self.unread.append("a picture inside a card")
                yield from salvage.words(node, _HIDDEN_KEYS)
            case {"chart_spec": data} | {"data": {"template_variable": data}}:
                # Its keys are the author's own, so nothing tells which of them hold words.
                yield json.dumps(data, ensure_ascii=False).encode(errors="replace").decode()
            case {"behaviors": list(actions), **rest}:
                yield from self._card(rest)
                yield from dict.fromkeys(
                    word for word in salvage.words(actions, _HIDDEN_KEYS) if "://" in word
                )
            case dict():
                for key in sorted(node, key=lambda key: key not in ("header", "title")):
                    holds_more = key in _CONTAINERS and isinstance(node[key], dict | list)
                    yield from (
                        self._card(node[key]) if holds_more else salvage.words({key: node[key]}, _HIDDEN_KEYS)
                    )

    def _node(self, node: Json) -> str:
        text = node.get("text") or ""
        match node.get("tag"):
            case "a" if node.get("href", text) != text:
                return f"[{text}]({node['href']})"
            case "at":
                return self._at(node["user_id"], node.get("user_name", ""))
            case "img":
                return self._attach(node["image_key"], "image", source="image")
            case "media":
                return self._attach(node["file_key"], "video", node.get("file_name") or "video.mp4")
            case "emotion":
                return f"[{node.get('emoji_type', 'emoji')}]"
            case "code_block":
                return f"```{(node.get('language') or '').lower()}\n{text.rstrip()}\n```"
            case "hr":
                return "---"
            case "md":
                return self._resolved(text)
            case "file" if "file_key" in node:
                return self._attach(node["file_key"], "file", node.get("file_name", ""))
            case "text" | "a":
                return f"~~{text}~~" if "lineThrough" in (node.get("style") or ()) else text
        if not (words := " ".join(salvage.words(node))):
            self.unread.append("a part of an unknown type")
        return words

    def _at(self, key: str, name: str) -> str:
        if key in ("all", "@_all"):
            return self._resolved("@_all")
        by_id = {person.id: placeholder for placeholder, person in self._mentioned.items()}
        key = by_id.get(key, key)
        return self._resolved(key) if key in self._mentioned else f"@{name or key}"

    def _resolved(self, text: str) -> str:
        return _PLACEHOLDER.sub(self._resolve, text)

    def _resolve(self, found: re.Match[str]) -> str:
        key, space = found.groups()
        if key == "@_all":
            self.mentions_everyone = True
            return f"@all{space}"
        if not (person := self._mentioned.get(key)):
            return found[0]
        if person.kind != "self":
            return f"@{person.id}{space}"
        mention = commands.our_mention(self._said + found.string[: min(found.start(), 100)], person.name)
        return mention and mention + space

    def _attach(self, key: str, kind: MediaKind, name: str = "", source: str = "file") -> str:
        """An attachment adds no words. Its handle is the message and the kind of resource to ask for."""
        mime = mimetypes.guess_type(name)[0] or ""
        if kind == "file":
            kind = kind_of(mime)
        if all(key != known.id for known in self.attachments):
            self.attachments.append(
                Attachment(str(key), kind, name, mime, handle=f"{self._message_id} {source}")
            )
        return ""
