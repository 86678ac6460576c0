"""chatmux's answers, and LINE's own message objects, as events. Pure."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..kit import commands
from ..kit.mcp.wire import Json
from ..port import Attachment, MediaKind, Message, NotSent, Outcome, Person, Sent, Unknown

PREFIX = "line:"
# chatmux's name for the account while its adapter has not said who that is.
UNNAMED_SELF = "line:self"
UNDECRYPTABLE = "[無法解密]"

_MEDIA: Mapping[str, MediaKind] = {"image": "image", "video": "video", "audio": "voice", "file": "file"}
# linejs gives an enum by its number or by its name.
_ROOM = (1, "ROOM")
_REPLY = (3, "REPLY")
_WORDS = (0, "NONE")


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of chatmux's log. `kind` is message, edit or unsend, and `content` is text or a kind of media."""

    kind: str
    chat: str
    id: str
    sender: Person
    at: float
    content: str
    text: str
    edited_at: float = 0


@dataclass(frozen=True, slots=True)
class Mention:
    """Offsets count UTF-16 units. With no person, it is @All."""

    start: int
    end: int
    person: str | None


@dataclass(frozen=True, slots=True)
class Native:
    """What only chatmux's database knows of a message. The defaults are what we assume without it."""

    live: bool = False
    outgoing: bool = False
    # chatmux files a message in a multi-person room under its sender's direct chat.
    room: str | None = None
    # Calls, locations and join notices are given as text too.
    is_notice: bool = False
    mentions: tuple[Mention, ...] = ()
    quotes: str | None = None
    quoted_sender: str | None = None
    file_name: str = ""
    file_size: int | None = None


def entry(event: Json) -> Entry:
    message = event["message"]
    sender = message.get("sender") or {}
    return Entry(
        event["type"],
        str(message["chat_id"]),
        str(message["id"]),
        Person(str(sender.get("id") or ""), str(sender.get("display_name") or "")),
        _seconds(message["timestamp"]),
        str(message["content"]["type"]),
        str(message["content"].get("text") or ""),
        _seconds(message.get("edited_at") or 0),
    )


def _seconds(milliseconds: float) -> float:
    if not 0 <= milliseconds < 1e14:
        raise ValueError("not a time")
    return milliseconds / 1000


def native(raw_json: str, source: str) -> Native:
    raw = json.loads(raw_json)
    details = raw.get("contentMetadata") or {}
    is_reply = raw.get("messageRelationType") in _REPLY
    size = str(details.get("FILE_SIZE"))
    return Native(
        live=source == "live",
        outgoing=raw.get("outgoing") is True,
        room=PREFIX + raw["to"] if raw.get("toType") in _ROOM else None,
        is_notice=raw.get("contentType", 0) not in _WORDS,
        mentions=_mentions(details.get("MENTION")),
        quotes=f"{PREFIX}{raw['relatedMessageId']}" if is_reply else None,
        file_name=str(details.get("FILE_NAME") or ""),
        file_size=int(size) if size.isdecimal() else None,
    )


def _mentions(value: Any) -> tuple[Mention, ...]:
    if not value:
        return ()
    listed = (json.loads(value) if isinstance(value, str) else value)["MENTIONEES"]
    return tuple(
        Mention(int(each["S"]), int(each["E"]), None if "A" in each else PREFIX + each["M"])
        for each in listed
    )


def is_us(person: str | None, us: str) -> bool:
    return person in (us, UNNAMED_SELF)


def message(entry: Entry, native: Native, us: str) -> Message | None:
    """None for what is neither words nor a file, such as a sticker or a missed call."""
    kind = _MEDIA.get(entry.content)
    if not kind and (entry.content != "text" or native.is_notice or entry.text == UNDECRYPTABLE):
        return None
    chat, sender = native.room or entry.chat, entry.sender
    text, others = _with_ids(entry.text, native.mentions, us)
    mentioned = {mention.person for mention in native.mentions}
    attachment = kind and Attachment(
        entry.id, kind, native.file_name, size=native.file_size, handle=entry.chat
    )
    return Message(
        chat,
        entry.id,
        Person(sender.id, sender.name, "self") if is_us(sender.id, us) else sender,
        text,
        entry.at,
        direct=chat == sender.id,
        mentions_us=us in mentioned,
        mentions_everyone=None in mentioned,
        replies_to_us=is_us(native.quoted_sender, us),
        mentions=others,
        quotes=native.quotes,
        attachments=(attachment,) if attachment else (),
    )


def _with_ids(text: str, mentions: Sequence[Mention], us: str) -> tuple[str, tuple[Person, ...]]:
    """The text without a leading mention of us and with ids for the others' names, and those people."""
    units = text.encode("utf-16-le", "surrogatepass")

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "surrogatepass")

    pieces, others, position = [], {}, 0
    for mention in sorted(mentions, key=lambda mention: mention.start):
        written = between(mention.start, mention.end)
        # After an edit, the offsets are still those of the original.
        if mention.person is None or mention.start < position or not written.startswith("@"):
            continue
        pieces.append(between(position, mention.start))
        position = mention.end
        if mention.person != us:
            others[mention.person] = Person(mention.person, written[1:].strip())
            pieces.append(f"@{mention.person}")
        elif kept := commands.our_mention("".join(pieces), written[1:].strip()):
            pieces.append(kept)
        elif between(position, position + 1) == " ":
            position += 1
    return "".join([*pieces, between(position, len(units))]).strip(), tuple(others.values())


@dataclass(frozen=True, slots=True)
class Status:
    connected: bool
    blocked: bool
    sends_left: int


def status(answer: Json) -> Status:
    adapter = answer["adapters"].get("line") or {}
    left = (adapter.get("rate_limit") or {}).get("remaining", 1)
    return Status(adapter.get("state") == "connected", bool(answer.get("send_blocked")), int(left))


def outcome(answer: Json) -> Outcome:
    """`send_failed` covers an adapter that sent the message and never said so."""
    if answer.get("success"):
        id_ = str(answer.get("message_id") or "").removeprefix(PREFIX)
        return Sent(id_ and PREFIX + id_)
    if answer.get("error") in ("adapter_unavailable", "send_blocked"):
        return NotSent(f"chatmux: {answer['error']}")
    return Unknown("chatmux could not confirm it")


def read_receipt(schema: Json, entry: Entry) -> Json | None:
    """Arguments for `mark_read`, or None if its schema requires one that we cannot give."""
    known = {"chat_id": entry.chat, "message_id": entry.id}
    arguments = {name: value for name, value in known.items() if name in schema.get("properties", ())}
    return arguments if "chat_id" in arguments and arguments.keys() >= {*schema.get("required", ())} else None
