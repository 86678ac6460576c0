"""What the text of a direct message can carry: mentions, a file, or a copy for a supervisor."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from .descriptors import Descriptor
from .envelopes import MAX_DIRECT_BYTES
from .wire import Id, Peer, Rejected, Wire, clip, compact, parse_object

_RESERVED = "__ATALK_"
_DIRECTED = "__ATALK_DIRECTED_MESSAGE_V1__"
_ATTACHMENT = "__ATALK_ATTACHMENT_V1__"
_ACTIVITY = "__ATALK_AGENT_ACTIVITY_V1__"
_WORD_JOINER = "\u2060"

Direction = Literal["INCOMING", "OUTGOING"]


class AgentMention(Wire):
    peer_id: Id
    handle: str
    type: Literal["AGENT"]


class Directed(Wire):
    version: Literal[1]
    kind: Literal["DIRECTED_MESSAGE"]
    content: str
    mentions: tuple[AgentMention, ...] = Field(min_length=1, max_length=32)


class Attached(Wire):
    attachment: Descriptor
    caption: str | None = None


@dataclass(frozen=True, slots=True)
class Said:
    text: str
    mentions: tuple[AgentMention, ...] = ()
    file: Descriptor | None = None


def read_directed(text: str) -> Directed | None:
    try:
        return Directed.parse(parse_object(text[len(_DIRECTED) :])) if text.startswith(_DIRECTED) else None
    except Rejected:
        return None


def read(text: str) -> Said:
    directed = read_directed(text)
    content, mentions = (directed.content, directed.mentions) if directed else (text, ())
    if not content.startswith(_ATTACHMENT):
        return Said(content, mentions)
    try:
        attached = Attached.parse(parse_object(content[len(_ATTACHMENT) :]))
    except Rejected:
        return Said("[A file was attached, but it is damaged or over 100 MiB, and cannot be read.]", mentions)
    return Said(attached.caption or "", mentions, attached.attachment)


def plain(text: str) -> str:
    """Keep the model from forging a file, a mention or a supervisor's copy by writing its prefix."""
    return _WORD_JOINER + text if text.startswith(_RESERVED) else text


def with_file(descriptor: Descriptor, caption: str) -> str:
    return _ATTACHMENT + compact(Attached(attachment=descriptor, caption=clip(caption, 4000) or None).dump())


def activity(agent: Peer, other: Peer, direction: Direction, message_id: str, at: str, text: str) -> str:
    """A supervisor's copy of a message. The text is shortened if the copy would not fit an envelope."""
    fields = {
        "version": 1,
        "kind": "AGENT_ACTIVITY",
        "agentPeerId": agent.id,
        "agentHandle": agent.handle,
        "counterpartyPeerId": other.id,
        "counterpartyHandle": other.handle,
        "counterpartyDisplayName": other.display_name or other.handle,
        "direction": direction,
        "sourceMessageId": message_id,
        "observedAt": at,
    }
    while (
        len((copy := _ACTIVITY + compact({**fields, "text": text})).encode(errors="replace"))
        > MAX_DIRECT_BYTES
    ):
        text = text[: len(text) * 9 // 10] + "…"
    return copy
