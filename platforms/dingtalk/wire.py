"""DingTalk's Stream frames and bot messages. Pure."""

import json
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

from ..kit import salvage
from ..port import Attachment, MediaKind, Message, Person

Json = dict[str, Any]

BOT_TOPIC = "/v1.0/im/bot/messages/get"
# All that reading a frame of the wrong shape can raise.
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)

_MEDIA: dict[str, MediaKind] = {"picture": "image", "audio": "voice", "video": "video", "file": "file"}
# A name ends at any space, U+2005 included, or at the punctuation that Chinese has in place of one.
_NAME = r"@([^\s,:;!?\u3001\u3002\uff01\uff0c\uff1a\uff1b\uff1f]+)"
_AT_NAME = re.compile(rf"(?<![A-Za-z0-9_.]){_NAME}")
# We are not told the bot's name. Anywhere but at the very start, an `@word` may be part of the question.
_OUR_NAME = re.compile(rf"\A{_NAME}\s")
_NOT_PASSED_ON = "(a message of a kind that DingTalk does not pass on to bots)"
_PLAIN = ("text", "richText", *_MEDIA)
_NOT_SAID = ("repliedMsg", "isReplyMsg", "createAt", "createdAt", "duration")
# Some quotes come encrypted, with a suffix such as ||4||1||68.
_CIPHERTEXT = re.compile(r"[A-Za-z0-9+/=\s]{16,}+(?:\|\|\d{1,9}){3}\s*")


@dataclass(frozen=True, slots=True)
class Frame:
    topic: str
    id: str
    # JSON, still in its string.
    data: str

    @classmethod
    def read(cls, text: str | bytes) -> "Frame":
        frame = json.loads(text)
        headers = frame["headers"]
        return cls(_text(headers, "topic"), _text(headers, "messageId"), _text(frame, "data"))

    def ack(self, data: str = '{"response":null}') -> str:
        headers = {"messageId": self.id, "contentType": "application/json"}
        return json.dumps({"code": 200, "message": "OK", "headers": headers, "data": data})


@dataclass(frozen=True, slots=True)
class Route:
    """How to answer one message. Whoever has the webhook can post as the bot."""

    webhook: str = ""
    expires_at: float = 0.0
    robot: str = ""

    @classmethod
    def read(cls, text: str) -> "Route":
        return cls(*json.loads(text)) if text else cls()

    def write(self) -> str:
        return json.dumps(astuple(self))


def staff_id(person: Person) -> str:
    """What the send APIs call a person. Only members of the bot's organisation have one."""
    return next(iter(person.aliases), "")


def message(body: Json, now: float) -> Message:
    chat, message_id, author = _text(body, "conversationId"), _text(body, "msgId"), _author(body)
    if not (chat and message_id and author.id):
        raise ValueError("an id is missing")
    direct = str(body["conversationType"]) == "1"
    # A group delivers nothing but mentions, so a missing flag means one.
    mentions_us = bool(body.get("isInAtList", not direct))
    robot, kind = _text(body, "robotCode"), _text(body, "msgtype")
    content = _object(body, kind) or _object(body, "content") or _object(body, "text")
    text, attachments = _content(kind, content, robot)
    others = tuple(_mentioned(body))
    if mentions_us and kind == "richText" and not others:
        text = _OUR_NAME.sub("", text)
    elif len(others) == 1 and kind == "text" and len(names := _AT_NAME.findall(text)) == 1:
        # Nothing says which `@name` stands for whom, so only a lone one is replaced.
        others = (replace(others[0], name=names[0]),)
        text = _AT_NAME.sub(lambda _: f"@{others[0].id}", text)
    route = Route(_text(body, "sessionWebhook"), _seconds(body.get("sessionWebhookExpiredTime")), robot)
    said = Message(
        chat,
        message_id,
        author,
        text.strip() or ("" if attachments or kind in ("text", "richText") else _NOT_PASSED_ON),
        _seconds(body.get("createAt")) or now,
        direct=direct,
        mentions_us=mentions_us,
        mentions=others,
        attachments=attachments,
        route=route.write(),
        unread=_unread(kind, content, text, attachments),
    )
    return _with_quote(said, body, content)


def _unread(kind: str, content: Json, text: str, attachments: tuple[Attachment, ...]) -> tuple[str, ...]:
    pictures = sum(_text(piece, "type") == "picture" for piece in content.get("richText") or ())
    if len(attachments) < pictures + (kind in _MEDIA and not _text(content, "recognition")):
        return ("a file that DingTalk gives no way to download",)
    return () if text.strip() or attachments or kind in _PLAIN else ("a kind that DingTalk keeps from bots",)


def _author(body: Json) -> Person:
    theirs, ours = _text(body, "senderCorpId"), _text(body, "chatbotCorpId")
    is_guest = bool(theirs and ours and theirs != ours)
    # A staff id is unique only within its organisation, so a guest's could equal an admin's.
    staff = "" if is_guest else _text(body, "senderStaffId")
    return Person(
        _text(body, "senderId"),
        _text(body, "senderNick"),
        "guest" if is_guest else "member",
        (staff,) if staff else (),
    )


def _mentioned(body: Json) -> Iterator[Person]:
    for user in body.get("atUsers") or ():
        if (person := _text(user, "dingtalkId")) not in ("", _text(body, "chatbotUserId")):
            yield Person(person, aliases=tuple(filter(None, [_text(user, "staffId")])))


def _content(kind: str, content: Json, robot: str) -> tuple[str, tuple[Attachment, ...]]:
    text, attachments = "", list[Attachment]()
    for piece in content.get("richText") or [content]:
        words = _text(piece, "text") or _text(piece, "content")
        if words and (url := _text(piece, "url")) not in words:
            words += f" ({url})"
        # A name also ends with its piece.
        text += f" {words}" if words[:1].strip() and _AT_NAME.fullmatch(text) else words
        if code := _text(piece, "downloadCode") or _text(piece, "pictureDownloadCode"):
            attachments.append(
                Attachment(
                    # By its place, since a quote brings the same file under another code.
                    str(len(attachments)),
                    _MEDIA.get(kind, "image"),
                    _text(piece, "fileName"),
                    handle=json.dumps([robot, code]),
                    transcript=_text(piece, "recognition"),
                )
            )
        else:
            text += _text(piece, "recognition")
            if piece is not content and not words:
                text += " ".join(salvage.words(piece))
    if not attachments and (kind not in _PLAIN or not text.strip()):
        text = "\n".join(salvage.words(content, _NOT_SAID))
    return text, tuple(attachments)


def _with_quote(said: Message, body: Json, content: Json) -> Message:
    """DingTalk documents none of these fields, and any may be missing."""
    quote = _object(content, "repliedMsg") or _object(body, "quoteMessage")
    our_post = _text(body, "originalProcessQueryKey")
    quotes = our_post or _text(quote, "msgId") or _text(body, "originalMsgId")
    if not (quote or quotes):
        return said
    sender = _text(quote, "senderId")
    is_ours = bool(our_post or (sender and sender == _text(body, "chatbotUserId")))
    text, attachments = _content(
        _text(quote, "msgType") or _text(quote, "msgtype"),
        _object(quote, "content") or _object(quote, "text") or {"text": _text(quote, "content")},
        _text(body, "robotCode"),
    )
    said = replace(said, quotes=quotes or f"{said.id}:quoted", replies_to_us=is_ours)
    if _CIPHERTEXT.fullmatch(text) or not (text.strip() or attachments):
        return replace(
            said, unread=(*said.unread, "the message that it quotes, which DingTalk did not send readably")
        )
    quoted = Message(
        said.chat,
        str(said.quotes),
        Person(sender or "unknown", _text(quote, "senderNick"), "self" if is_ours else "member"),
        text.strip(),
        _seconds(quote.get("createdAt")) or said.at,
        direct=said.direct,
        attachments=attachments,
    )
    # A post by webhook has no id, so a quote of one cannot be found among what was stored.
    briefing = f"This message quotes your own words: {quoted.text}" if is_ours and quoted.text else ""
    return replace(said, quoted=quoted, briefing=briefing)


def _text(source: Json, key: str) -> str:
    value = source.get(key)
    return value if isinstance(value, str) else ""


def _object(source: Json, key: str) -> Json:
    value = salvage.unwrapped(source.get(key))
    return value if isinstance(value, dict) else {}


def _seconds(milliseconds: object) -> float:
    digits = str(milliseconds)
    return int(digits) / 1000 if re.fullmatch("[0-9]{1,13}", digits) else 0.0


def ping_id(person: Person) -> str:
    """An approver comes with only the id that the operator wrote, which is usually a staff id."""
    return staff_id(person) or person.id
