"""From Feishu's events and history items to the port's events. Pure."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..port import Attachment, Choice, Decision, Deleted, Event, Message, Person
from .content import FORWARD, Json, Reader

# All that a payload of the wrong shape can raise here.
MALFORMED = (AttributeError, IndexError, KeyError, OverflowError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class Identity:
    app_id: str
    open_id: str
    # Our organisation. Anyone of another is a guest.
    tenant: str = ""


@dataclass(frozen=True, slots=True)
class Membership:
    chat: str
    is_member: bool


def parse(kind: str, envelope: Json, us: Identity) -> Event | Membership | None:
    event = envelope["event"]
    match kind:
        case "im.message.receive_v1":
            return _received(event["message"], event["sender"], us)
        case "im.message.recalled_v1":
            return Deleted(_id(event["chat_id"]), _id(event["message_id"]))
        case "card.action.trigger":
            return _clicked(event, _id(envelope["header"]["event_id"]), us)
        case "im.chat.member.bot.added_v1":
            return Membership(_id(event["chat_id"]), True)
        case "im.chat.member.bot.deleted_v1" | "im.chat.disbanded_v1":
            return Membership(_id(event["chat_id"]), False)
    return None


def is_click(envelope: Any) -> bool:
    match envelope:
        case {"header": {"event_type": "card.action.trigger"}}:
            return True
    return False


def listed(item: Json, us: Identity, direct: bool = False) -> Message:
    """A message as the history gives it, which is not as an event does."""
    sender = item["sender"]
    author = _person(sender.get("id") or "system", sender, us)
    return _message(item, item["msg_type"], item["body"]["content"], author, direct, us)


def forwarded(wrapper: Json, items: Sequence[Json], us: Identity) -> Message:
    """A merged forward, with what it holds as its text. Its media download under its own id."""
    ids = {item["message_id"] for item in items}
    children: defaultdict[str, list[Json]] = defaultdict(list)
    for item in sorted(items, key=seconds):
        if item is not wrapper and not item.get("deleted"):
            upper = item.get("upper_message_id", "")
            children[upper if upper in ids else wrapper["message_id"]].append(item)
    people: dict[str, Person] = {}
    media: dict[str, Attachment] = {}
    unread: list[str] = []

    def lines(upper: str, margin: str) -> Iterator[str]:
        for item in children.pop(upper, ()):
            child = listed(item, us)
            people.update({person.id: person for person in (child.author, *child.mentions)})
            unread.extend(child.unread)
            for file in child.attachments:
                media[file.id] = replace(
                    file, handle=f"{wrapper['message_id']} {file.handle.rpartition(' ')[2]}"
                )
            files = (f"[{file.name or file.kind}]" for file in child.attachments)
            said = " ".join(filter(None, [child.text, *files])).replace("\n", f"\n{margin}  ")
            when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(child.at))
            yield f"{margin}- @{child.author.id} ({when}): {said}"
            yield from lines(child.id, f"{margin}  ")

    text = "\n".join([FORWARD, *lines(wrapper["message_id"], "")])
    return replace(
        listed(wrapper, us),
        text=text,
        mentions=tuple(people.values()),
        attachments=tuple(media.values()),
        unread=tuple(unread),
        partial=False,
    )


def seconds(item: Json, key: str = "create_time") -> float:
    if not 0 <= (milliseconds := int(item[key])) < 1e14:
        raise ValueError("not a time")
    return milliseconds / 1000


def _received(message: Json, sender: Json, us: Identity) -> Message:
    ids = sender["sender_id"]
    author = _person(ids["open_id"], sender, us, _aliases(ids))
    kind, direct = message["message_type"], message["chat_type"] == "p2p"
    received = _message(message, kind, message["content"], author, direct, us)
    # An event has only a reduced rendering of a card.
    return replace(received, partial=True) if kind == "interactive" else received


def _message(item: Json, kind: str, content: str, author: Person, direct: bool, us: Identity) -> Message:
    message_id = _id(item["message_id"])
    mentioned = {
        mention["key"]: _mentioned(mention, us)
        for mention in item.get("mentions") or ()
        if mention["key"] != "@_all"
    }
    reader = Reader(message_id, mentioned)
    text = reader.read(kind, content)
    others = [person for person in mentioned.values() if person.kind != "self"]
    # Inside a topic the parent is always its first message, and so is no quote.
    topic, parent = item.get("thread_id"), item.get("parent_id")
    return Message(
        _id(item["chat_id"]),
        message_id,
        author,
        text,
        seconds(item),
        direct=direct,
        mentions_us=len(others) < len(mentioned),
        mentions_everyone=reader.mentions_everyone,
        mentions=tuple(dict.fromkeys(others)),
        thread=_id(item.get("root_id") or parent or message_id) if topic else None,
        quotes=_id(parent) if parent and not topic else None,
        attachments=tuple(reader.attachments),
        route=_id(topic) if topic else "",
        partial=kind == "merge_forward",
        unread=tuple(reader.unread),
    )


def _mentioned(mention: Json, us: Identity) -> Person:
    ids = mention["id"]
    person_id = _id(ids if isinstance(ids, str) else ids.get("open_id") or mention["key"])
    is_us = person_id in (us.open_id, us.app_id)
    return Person(person_id, str(mention.get("name") or ""), "self" if is_us else "member")


def _person(person_id: str, sender: Json, us: Identity, aliases: tuple[str, ...] = ()) -> Person:
    if _id(person_id) in (us.open_id, us.app_id):
        return Person(us.open_id, kind="self")
    if sender.get("sender_type", "user") != "user":
        return Person(person_id, kind="bot", aliases=aliases)
    is_guest = us.tenant and (sender.get("tenant_key") or us.tenant) != us.tenant
    return Person(person_id, kind="guest" if is_guest else "member", aliases=aliases)


def _clicked(event: Json, event_id: str, us: Identity) -> Decision | Choice | None:
    operator, context = event["operator"], event["context"]
    chat = _id(context["open_chat_id"])
    author = _person(operator["open_id"], operator, us, _aliases(operator))
    match event["action"].get("value"):
        case {"approval": str(approval), "verdict": "approve" | "deny" as verdict}:
            card = _id(context["open_message_id"])
            return Decision(chat, event_id, author, approval, verdict == "approve", route=card)
        case {"question": str(question), "answer": str(answer)}:
            return Choice(chat, event_id, author, question, answer)
    return None


def _aliases(ids: Json) -> tuple[str, ...]:
    return tuple(_id(ids[key]) for key in ("user_id", "union_id") if ids.get(key))


def _id(value: object) -> str:
    if not (isinstance(value, str) and value):
        raise TypeError("an id must be text")
    return value
