"""From Matrix's events to the port's. Pure. Any member can put any JSON in an event's content."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..kit import commands, salvage
from ..port import Attachment, MediaKind, Message, Person
from . import text
from .api import Json

ENCRYPTED = "m.room.encrypted"
# Marks our posts with their ids, outside any encryption. Servers forget transaction ids; this stays.
POST_FIELD = "hermes_troupe.post"
VOICE_FIELD = "org.matrix.msc3245.voice"
# How far ahead of ours a server's clock may be.
CLOCK_SKEW = 300.0
# What reading a server's answer may raise.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

_MEDIA: dict[str, MediaKind] = {"m.image": "image", "m.audio": "audio", "m.video": "video", "m.file": "file"}
_MAX_ID_CHARS = 255


@dataclass(frozen=True, slots=True)
class Place:
    """What reading an event takes to know of its room."""

    room: str
    # The id that the runtime knows the room by, which an upgrade does not change.
    chat: str
    us: str
    now: float
    names: Mapping[str, str] = field(default_factory=dict)
    direct: bool = False
    # Senders that the operator has marked as bots.
    ignored: Sequence[re.Pattern[str]] = ()

    def person(self, id_: str, notice: bool = False) -> Person:
        name = self.names.get(id_, "")
        if id_ == self.us:
            return Person(id_, name, "self")
        is_bot = notice or any(pattern.search(id_) for pattern in self.ignored)
        return Person(id_, name, "bot" if is_bot else "member")


def part(value: Any, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def string(value: Json, key: str) -> str:
    found = value.get(key)
    # JSON inside an encrypted event can hold half a surrogate pair, which nothing could store.
    return found.encode(errors="replace").decode() if isinstance(found, str) else ""


def time_of(event: Json) -> float:
    milliseconds = event.get("origin_server_ts")
    return milliseconds / 1000 if isinstance(milliseconds, int) else 0.0


def related(event: Json, kind: str) -> str | None:
    """The event that this one is an edit of, a reaction to or in the thread of."""
    relation = part(event, "content", "m.relates_to")
    return _event_id(relation) if relation.get("rel_type") == kind else None


def is_redacted(event: Json) -> bool:
    return "redacted_because" in part(event, "unsigned")


def redacted_by(event: Json) -> str:
    """The event that a redaction removes. Room version 11 moved the field into the content."""
    return string(event, "redacts") or string(part(event, "content"), "redacts")


def post_id(event: Json) -> str:
    """Of an event that we sent."""
    return string(part(event, "content"), POST_FIELD) or string(part(event, "unsigned"), "transaction_id")


def membership(event: Json, person: str) -> str | None:
    """What this event makes of that person, if it changes their membership and not just their name."""
    if event.get("type") != "m.room.member" or event.get("state_key") != person:
        return None
    now = string(part(event, "content"), "membership")
    return None if now == part(event, "unsigned", "prev_content").get("membership") else now


def message(place: Place, event: Json, content: Json | None = None) -> Message | None:
    """None for an event that says nothing. With `content`, it is `event` as that edit leaves it."""
    relation = part(event, "content", "m.relates_to")
    thread = related(event, "m.thread")
    # In a thread, clients name the latest message for the sake of those that know no threads.
    quotes = (
        None if thread and relation.get("is_falling_back") else _event_id(part(relation, "m.in_reply_to"))
    )
    content = part(event, "content") if content is None else content
    attachment = _attachment(event, content)
    body = _body(content, attachment)
    if "m.in_reply_to" in relation:
        body = text.without_fallback(body)
    if not (body or attachment) or "state_key" in event:
        return None
    labels = _mentioned(place, content, body)
    everyone = (
        part(content, "m.mentions").get("room") is True
        if "m.mentions" in content
        else text.find_word(body, "@room") >= 0
    )
    words = commands.typed(text.with_ids(body, labels, place.us))
    return Message(
        place.chat,
        event["event_id"],
        place.person(event["sender"], notice=content.get("msgtype") == "m.notice"),
        words,
        min(time_of(event), place.now + CLOCK_SKEW),
        direct=place.direct,
        mentions_us=place.us in labels or words.lower().split(maxsplit=1)[:1] == ["/tag"],
        mentions_everyone=everyone,
        mentions=tuple(place.person(id_) for id_ in labels if id_ != place.us),
        thread=thread,
        quotes=quotes,
        attachments=(attachment,) if attachment else (),
        route=place.room,
    )


def shows_mention(place: Place, event: Json) -> bool:
    """Whether people can see that it mentions the bot. A reply also mentions, unseen, whom it answers."""
    content = part(event, "content")
    body = text.without_fallback(string(content, "body"))
    return place.us in text.pills(string(content, "formatted_body")) or any(
        text.find_word(body, word) >= 0 for word in (place.us, place.names.get(place.us, ""))
    )


def listed_mentions(content: Json) -> list[str]:
    listed = part(content, "m.mentions").get("user_ids")
    return [id_ for id_ in listed if _is_user_id(id_)] if isinstance(listed, list) else []


def _mentioned(place: Place, content: Json, body: str) -> dict[str, str]:
    """Labels by id. Where a client lists its mentions, a pill that is not listed is only a link."""
    pills = text.pills(string(content, "formatted_body"))
    if "m.mentions" in content:
        ids, typed = listed_mentions(content), body.startswith(place.us)
    else:
        ids, typed = list(filter(_is_user_id, pills)), True
    if place.us in ids or (typed and text.find_word(body, place.us) >= 0):
        ids.insert(0, place.us)
    labels = {id_: pills.get(id_, "") for id_ in ids[: text.MAX_MENTIONS]}
    for id_, label in labels.items():
        # With no pill, a name is a mention only as a form of address. Elsewhere it is part of a sentence.
        name = place.names.get(id_, "")
        if not label and name and (body.startswith((f"{name}:", f"{name},")) or f"@{name}" in body):
            labels[id_] = name
    return labels


def _body(content: Json, attachment: Attachment | None) -> str:
    body = string(content, "body")
    if attachment:
        return "" if body == attachment.name else body
    body = body or _extensible_text(content)
    match content.get("msgtype"):
        case "m.emote":
            return f"* {body}"
        case "m.location" if (where := string(content, "geo_uri")) not in body:
            return f"{body} ({where})"
    return body


def _extensible_text(content: Json) -> str:
    """Polls and other newer kinds of event have words for clients that do not know them."""
    match content.get("m.text"):
        case [*_, dict() as plainest]:
            return string(plainest, "body")
    if "m.new_content" in content or not (content.keys() - {"body", "m.relates_to", "m.mentions", "msgtype"}):
        return ""
    is_poll = any("poll.start" in key or key == "m.poll" for key in content)
    salvaged = (
        salvage.words(content, ("m.relates_to", "m.mentions", "info"))
        if is_poll or "msgtype" in content
        else ()
    )
    return string(content, "org.matrix.msc1767.text") or "\n".join(salvaged)


def _attachment(event: Json, content: Json) -> Attachment | None:
    kind = "image" if event.get("type") == "m.sticker" else _MEDIA.get(string(content, "msgtype"))
    file = part(content, "file")
    url = string(file or content, "url")
    if not (kind and url):
        return None
    info = part(content, "info")
    size = info.get("size")
    return Attachment(
        url.rpartition("/")[2][:_MAX_ID_CHARS],
        "voice" if kind == "audio" and VOICE_FIELD in content else kind,
        string(content, "filename") or string(content, "body"),
        string(info, "mimetype"),
        size if isinstance(size, int) and 0 <= size < 2**53 else None,
        json.dumps({"url": url, "file": file}),
    )


def _event_id(relation: Json) -> str | None:
    id_ = string(relation, "event_id")
    return id_ if id_.startswith("$") and len(id_) <= _MAX_ID_CHARS else None


def _is_user_id(id_: Any) -> bool:
    return isinstance(id_, str) and id_.startswith("@") and len(id_) <= _MAX_ID_CHARS and id_.isprintable()
